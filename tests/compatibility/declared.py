"""The part of the surface that can be read from the product without a cluster."""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import pkgutil
import re

import click
import pydantic
import yaml

import reconciler
from reconciler.api.errors import Reason
from reconciler.cli.main import addonset
from tests.compatibility.snapshot import new_surface
from tests.harness.programs import ROOT

PUBLIC = re.compile(r"reconciler\.((api|kube|manifests|sources|sandbox)(\.[a-z]\w*)*|cli\.main)")
_KEY = re.compile(r"([a-z.]+\.)?(addonset\.dev|helm\.sh|argoproj\.io|x-k8s\.io)/[a-z-]+")
_LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "maxProperties", "pattern")
_PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__len__", "__getitem__")


def crds():
    surface = new_surface()
    for path in (ROOT / "crds").glob("*.yaml"):
        spec = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]
        names = spec["names"]
        for version in spec["versions"]:
            if version["served"]:
                kind = f"{spec['group']}/{version['name']} {names['kind']}"
                aliases = [names["plural"], *names.get("shortNames", ()), *names.get("categories", ())]
                surface[kind] |= {spec["scope"], *(f"listed as {alias}" for alias in aliases)}
                _add_field(surface, kind, version["schema"]["openAPIV3Schema"])
    return surface


def _add_field(surface, path, schema):
    traits = surface[path]
    traits.add("int-or-string" if schema.get("x-kubernetes-int-or-string") else schema.get("type", "any"))
    traits |= {f"may be {json.dumps(value)}" for value in schema.get("enum", ())}
    if "default" in schema:
        traits.add(f"default {json.dumps(schema['default'], sort_keys=True)}")
    if ".status" not in path:  # Only the controller writes there.
        traits |= {f"requires {name}" for name in schema.get("required", ())}
        traits |= {f"requires a {limit}" for limit in (*_LIMITS, "enum") if limit in schema}
    for name, field in schema.get("properties", {}).items():
        _add_field(surface, f"{path}.{name}", field)
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            _add_field(surface, path + suffix, schema[key])


def commands():
    surface = new_surface()
    _add_command(surface, "addonset", addonset)
    return surface


def _add_command(surface, path, command):
    context = click.Context(command)
    surface[path] = set()
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    for param in command.params:
        if param in arguments:
            names = [f"argument {arguments.index(param) + 1}"]
        else:
            names = [*param.opts, *param.secondary_opts]
        traits = {"is a switch" if getattr(param, "is_flag", False) else "takes a value"}
        traits |= {f"may be {choice}" for choice in getattr(param.type, "choices", ())}
        if param.multiple or param.nargs == -1:
            traits.add("repeats")
        if isinstance(param.default, str | int | float) and param.default is not False:
            traits.add(f"default {param.default}")
        if param.envvar:
            traits.add(f"read from {param.envvar}")
        if param.required:
            surface[path].add(f"requires {max(names, key=len)}")
        for name in names:
            surface[f"{path} {name}"] |= traits
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            _add_command(surface, f"{path} {name}", command.get_command(context, name))


def names():
    """Reasons, and the annotations and labels that any module spells out or holds in a constant."""
    surface = new_surface()
    for reason in Reason:
        surface[f"reason {reason}"] = set()
    for module in _modules():
        literals = [_text(node, vars(module)) for node in ast.walk(_syntax(module))]
        for value in (*literals, *vars(module).values()):
            if isinstance(value, str) and _KEY.fullmatch(value):
                surface[f"key {value}"] = set()
    return surface


def _text(node, constants):
    """A literal's value. An f-string is filled in from the module's constants."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.FormattedValue(value=ast.Name(id=name)) if isinstance(constants.get(name), str):
            return constants[name]
        case ast.JoinedStr(values=parts):
            return "".join(_text(part, constants) for part in parts)
    return "?"


def python(pinned=()):
    """What each public module defines. A `pinned` name also counts where the module now imports it."""
    surface = new_surface()
    for module in _modules():
        if PUBLIC.fullmatch(module.__name__):
            surface[module.__name__] = set()
            defined = {*_defined(module), *getattr(module, "__all__", ())}
            for name, value in vars(module).items():
                path = f"{module.__name__}.{name}"
                if not name.startswith("_") and (name in defined or path in pinned):
                    _add_value(surface, path, value)
    return surface


@functools.cache
def _modules():
    found = pkgutil.walk_packages(reconciler.__path__, "reconciler.")
    return [importlib.import_module(info.name) for info in found if not info.name.endswith(".__main__")]


@functools.cache
def _syntax(module):
    return ast.parse(inspect.getsource(module))


def _defined(module):
    for node in _syntax(module).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = (n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
            yield from (name for name in names if name[0].isupper() and len(name) > 1)


def _add_value(surface, path, value):
    if inspect.isclass(value) and _ours(value):
        _add_class(surface, path, value)
    elif inspect.isroutine(value):
        surface[path] |= call_traits(value)
    elif isinstance(value, str) and path.startswith("reconciler.api.names."):
        surface[path].add(f"is {value}")
    else:
        surface.setdefault(path, set())


def _ours(cls):
    return cls.__module__.startswith("reconciler.")


def _add_class(surface, path, cls):
    traits = surface[path]
    bases = [b for b in cls.__mro__[1:] if PUBLIC.fullmatch(b.__module__) or b in (Exception, str, tuple)]
    traits |= {f"is a {base.__name__}" for base in bases if not base.__name__.startswith("_")}
    if issubclass(cls, enum.Enum):
        traits |= {f"has {name} = {member.value}" for name, member in cls.__members__.items()}
    elif issubclass(cls, pydantic.BaseModel):
        traits |= {f"has {name}" for name in cls.model_fields}
        traits |= {f"requires {name}" for name, field in cls.model_fields.items() if field.is_required()}
    elif issubclass(cls, tuple):
        traits |= _arguments(inspect.signature(cls).parameters.values())
    elif inspect.isfunction(cls.__init__) and not getattr(cls, "_is_protocol", False):
        traits |= _arguments(list(inspect.signature(cls.__init__).parameters.values())[1:])
    if dataclasses.is_dataclass(cls):
        traits |= {f"has {field.name}" for field in dataclasses.fields(cls) if field.name[0] != "_"}
    members = {name: m for base in reversed(cls.__mro__) if _ours(base) for name, m in vars(base).items()}
    for name, member in members.items():
        if (name.startswith("_") and name not in _PROTOCOLS) or name.startswith("model_"):
            continue
        if isinstance(member, classmethod | staticmethod):
            surface[f"{path}.{name}"] |= call_traits(getattr(cls, name)) | {"needs no instance"}
        elif inspect.isfunction(member):
            surface[f"{path}.{name}"] |= call_traits(member, skip=1)
        elif not isinstance(member, enum.Enum):
            traits.add(f"has {name}")


def call_traits(function, skip=0):
    inner = inspect.unwrap(function)
    waits = inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return {"async" if waits else "sync", *_arguments(parameters)}


def _arguments(parameters):
    traits = set()
    for number, parameter in enumerate(parameters, 1):
        kind, name = parameter.kind, parameter.name
        if kind is parameter.VAR_POSITIONAL:
            traits.add(f"takes *args from {number}")
        elif kind is parameter.VAR_KEYWORD:
            traits.add("takes **kwargs")
        else:
            name = f"argument {number}" if kind is parameter.POSITIONAL_ONLY else name
            traits.add(f"takes {name}")
            if kind is parameter.POSITIONAL_OR_KEYWORD:
                traits.add(f"argument {number} is {name}")
            if parameter.default is parameter.empty:
                traits.add(f"requires {name}")
    return traits
