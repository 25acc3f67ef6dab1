"""The files that `plan -f` and `render --set` name, read into a FileLookup."""

from collections.abc import Sequence

from reconciler.cli.files import load_files, read_files
from reconciler.operations.file_lookup import FileLookup
from reconciler.sources.local import Lookup


class StandIns(FileLookup):
    def __init__(self, arguments: Sequence[str], fallback: Lookup | None = None) -> None:
        manifests = read_files(load_files(arguments)).manifests if arguments else ()
        super().__init__((manifest.load() for manifest in manifests), fallback)
