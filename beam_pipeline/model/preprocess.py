"""A function of the user's own, captured so that it can reach any worker."""

import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import sysconfig
import types
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.errors import UsageError

Function = Callable[..., Any]


@dataclass(frozen=True)
class _SourceFile:
    text: bytes
    path: str
    module: str
    function: str
    loading: str = field(default_factory=lambda: uuid.uuid4().hex)  # so that it reads its own files afresh

    def load(self) -> Function:
        is_script = "." not in self.module
        if is_script and (folder := os.path.dirname(self.path)) not in sys.path:
            sys.path.append(folder)  # for its neighbours
        module = types.ModuleType(f"{self.module}_as_preprocess")
        module.__file__, module.__package__ = self.path, self.module.rpartition(".")[0]
        sys.modules[module.__name__] = module  # dataclasses look themselves up there
        exec(compile(self.text, self.path, "exec"), vars(module))
        function: Function = getattr(module, self.function)
        return function


@dataclass(frozen=True)
class Preprocess:
    name: str
    fingerprint: str  # of its file, if it came in one
    code: _SourceFile | bytes | None = field(default=None, compare=False, repr=False)  # None if only a dataset names it

    @classmethod
    def of(cls, given: object) -> "Preprocess":
        if isinstance(given, Preprocess):
            return given
        if isinstance(given, Mapping):
            return cls(str(given.get("name")), str(given.get("fingerprint")))
        if isinstance(given, str):
            return _from_file(given)
        if callable(given):
            return _from_object(given)
        raise UsageError(f"preprocess must be a function, FILE.py:NAME or MODULE:NAME, not {given!r}")

    def recorded(self) -> dict[str, str]:
        return {"name": self.name, "fingerprint": self.fingerprint}

    def check_has_code(self) -> None:
        if self.code is None:
            raise UsageError(
                f"the dataset was built with the function {self.name!r}, which a dataset never stores or runs by "
                "itself; give it as preprocess"
            )

    def function(self) -> Function:
        self.check_has_code()
        return _loaded(self.code)


@functools.lru_cache(maxsize=4)
def _loaded(code: _SourceFile | bytes) -> Function:
    function: Function = code.load() if isinstance(code, _SourceFile) else pickle.loads(code)
    return function


def _from_file(given: str) -> Preprocess:
    place, _, name = given.rpartition(":")
    if not place or not name.isidentifier():
        raise UsageError(f"--preprocess {given} must be FILE.py:NAME or MODULE:NAME")
    try:
        path, module = os.path.abspath(place), os.path.basename(place).removesuffix(".py").replace(".", "_")
        if not place.endswith(".py"):
            path, module = _file_of(place), place
        with open(path, "rb") as file:
            source = _SourceFile(file.read(), path, module, name)
        if not callable(_loaded(source)):
            raise TypeError(f"{name} is no function")
    except Exception as error:  # the user's code may raise anything
        raise UsageError(f"--preprocess {given} cannot be loaded: {type(error).__name__}: {error}") from error
    return Preprocess(name, _digest(source.text.replace(b"\r\n", b"\n")), source)


def _file_of(module: str) -> str:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    found = importlib.util.find_spec(module)
    if not found or not found.origin or not found.origin.endswith(".py"):
        raise ImportError(f"there is no Python file for the module {module}")
    return found.origin


def _from_object(function: Function) -> Preprocess:
    import cloudpickle

    known = cloudpickle.list_registry_pickle_by_value()
    by_value = [module for name, module in list(sys.modules.items()) if _is_users(name, module) and name not in known]
    try:
        for module in by_value:  # workers do not have the user's files
            cloudpickle.register_pickle_by_value(module)
        code = cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(f"preprocess cannot be sent to the decoders ({error}); open such things inside it") from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    inner = getattr(function, "func", function)
    return Preprocess(getattr(inner, "__name__", type(inner).__name__), "", code)


def _is_users(name: str, module: object) -> bool:
    path = vars(module).get("__file__") if type(module) is types.ModuleType and module.__name__ == name else None
    if not isinstance(path, str) or path.startswith(sysconfig.get_path("stdlib")) or "-packages" in path:
        return False
    return path.endswith(".py") and name.partition(".")[0] not in ("beam_pipeline", "shardwright", "__main__")


def _digest(text: bytes) -> str:
    return hashlib.sha256(hashlib.sha256(text).digest()).hexdigest()[:24]
