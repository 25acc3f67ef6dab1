"""Follows the management cluster: its clusters, bindings and namespaces, and which sources have changed."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Protocol

from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.api.sets import BINDING, api_path
from reconciler.fleet.clusters import model
from reconciler.fleet.clusters.model import CLUSTER_APIS, Cluster
from reconciler.fleet.runtime.cache import Binding
from reconciler.fleet.runtime.services import Services
from reconciler.kube.discovery import CONFIG_MAPS, NAMESPACES, SECRETS
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import Informer, Key


class Listener(Protocol):
    def cluster_changed(self, key: Key, before: Cluster | None) -> None: ...
    def binding_seen(self, key: Key, binding: Binding | None) -> None: ...
    def namespace_changed(self, name: str) -> None: ...
    def secret_changed(self, key: Key, version: str | None) -> None: ...


class Informers:
    def __init__(self, services: Services, listener: Listener) -> None:
        self._services = services
        self._listener = listener
        self._cluster_api: dict[Key, Cluster] = {}
        self._labelled: dict[Key, Cluster] = {}
        self._argocd: dict[Key, Cluster] = {}
        self._kubeconfigs: set[Key] = set()
        inform: Callable[..., Informer] = partial(Informer, services.client)
        self.informers = (
            [] if services.options.namespaces else [inform(NAMESPACES.path(), self._namespace, metadata=True)]
        )
        for namespace in services.options.namespaces or ("",):
            self.informers += [
                inform(SECRETS.path(namespace), self._secret, metadata=True),
                inform(CONFIG_MAPS.path(namespace), self._config_map, metadata=True),
                inform([api.path(namespace) for api in CLUSTER_APIS], self._cluster),
                inform(api_path(BINDING, namespace), self._binding),
            ]

    async def synced(self) -> None:
        """Nothing may be decided on half a picture: a cluster not listed yet would look deleted."""
        while not all(informer.synced.is_set() for informer in self.informers):
            for informer in self.informers:
                if isinstance(informer.error, ApiError) and informer.error.code == 403:
                    raise UserError(f"The controller lacks a permission: {informer.error}")
            await asyncio.sleep(0.01)

    def _config_map(self, key: Key, obj: Json | None) -> None:
        self._services.sources.changed("ConfigMap", *key)

    def _secret(self, key: Key, obj: Json | None) -> None:
        self._services.sources.changed("Secret", *key)
        self._listener.secret_changed(key, obj["metadata"]["resourceVersion"] if obj else None)
        if self._services.options.argocd_clusters:
            self._update(key, self._argocd, model.from_argocd(obj) if obj else None)
        if cluster_key := model.kubeconfig_owner(key):
            (self._kubeconfigs.add if obj else self._kubeconfigs.discard)(cluster_key)
            self._update(cluster_key, self._labelled, model.from_secret(obj) if obj else None)

    def _cluster(self, key: Key, obj: Json | None) -> None:
        self._update(key, self._cluster_api, model.from_cluster_api(obj) if obj else None)

    def _update(self, key: Key, origin: dict[Key, Cluster], found: Cluster | None) -> None:
        _put(origin, key, found)
        known = self._services.cache.clusters
        before, now = (
            known.get(key),
            model.merged(
                self._cluster_api.get(key),
                self._labelled.get(key),
                key in self._kubeconfigs,
                self._argocd.get(key),
            ),
        )
        if now != before:
            _put(known, key, now)
            self._listener.cluster_changed(key, before)

    def _binding(self, key: Key, obj: Json | None) -> None:
        self._listener.binding_seen(key, Binding.of(obj) if obj else None)

    def _namespace(self, key: Key, obj: Json | None) -> None:
        known, name = self._services.cache.namespaces, key[1]
        labels = (obj["metadata"].get("labels") or {}) if obj else None
        if labels != known.get(name):
            known.pop(name, None)
            known.update({name: labels} if labels is not None else {})
            self._listener.namespace_changed(name)


def _put(index: dict[Key, Cluster], key: Key, cluster: Cluster | None) -> None:
    if cluster:
        index[key] = cluster
    else:
        index.pop(key, None)
