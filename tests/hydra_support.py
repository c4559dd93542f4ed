"""Hydra, without the work that it repeats for each of the suite's thousand configs.

It still finds and reads every file, and applies every override. An answer is reused only for the
same contents, so a test may rewrite a file. Commands in new processes use Hydra as it comes.
"""

import copy
import io
import pickle
from collections import defaultdict
from functools import cache

from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf, base

LOAD, MERGE = OmegaConf.load, ConfigLoaderImpl._compose_config_from_defaults_list
CHOICES = defaults_list._create_interpolation_map
MERGED = {}


def spare_repeats(patch):
    patch.setattr(OmegaConf, "load", lambda file: pickle.loads(_parsed(file.name, file.read())))
    patch.setattr(base, "parse", cache(base.parse))
    patch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", _merged)
    patch.setattr(defaults_list, "_create_interpolation_map", _choices_if_read)
    # Composing only reads the store of schemas, so Hydra need not copy it each time.
    patch.setattr(ConfigStore, "__deepcopy__", lambda own, _: own, raising=False)
    patch.setattr(base.Metadata, "__deepcopy__", _copied, raising=False)


@cache
def _parsed(name, text):
    file = io.StringIO(text)
    file.name = name  # An error names the file.
    return pickle.dumps(LOAD(file))


def _merged(loader, defaults, repo):
    key = repr([(default, repo.load_config(default.config_path)) for default in defaults])
    if key not in MERGED:
        MERGED[key] = MERGE(loader, defaults, repo)
        OmegaConf.clear_cache(MERGED[key])  # Or a later command would get this `${now:...}`.
    return copy.deepcopy(MERGED[key])


def _copied(metadata, memo):
    """Every value of a config has metadata, of which only these two fields are mutable."""
    twin, resolved = object.__new__(type(metadata)), metadata.resolver_cache
    resolved = copy.deepcopy(resolved, memo) if resolved else defaultdict(dict)
    vars(twin).update(vars(metadata), flags=metadata.flags.copy(), resolver_cache=resolved)
    return twin


def _choices_if_read(overrides, defaults, self_added):
    is_read = any(default.is_interpolation() for default in defaults)
    return CHOICES(overrides, defaults, self_added) if is_read else None
