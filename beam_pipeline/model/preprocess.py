"""A function of the user's own, captured so that it can reach any worker and be told from an edited one."""

import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
    fingerprint: str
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
    return Preprocess(name, _digest([source.text.replace(b"\r\n", b"\n")]), source)


def _file_of(module: str) -> str:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    found = importlib.util.find_spec(module)
    if not found or not found.origin or not found.origin.endswith(".py"):
        raise ImportError(f"there is no Python file for the module {module}")
    return found.origin


def _from_object(function: Function) -> Preprocess:
    import cloudpickle

    walk = _Walk()
    try:
        fingerprint = walk.digest(function)
        by_value = [one for one in walk.modules if one.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        for module in by_value:  # workers do not have the user's files
            cloudpickle.register_pickle_by_value(module)
        try:
            code = cloudpickle.dumps(function)
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(f"preprocess cannot be sent to the decoders ({error}); open such things inside it") from error
    inner = getattr(function, "func", function)
    return Preprocess(getattr(inner, "__name__", type(inner).__name__), fingerprint, code)


def _digest(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:24]


class _Walk:
    """Over a function's code and all that it refers to, without the line numbers and cell names that a pickle has."""

    def __init__(self) -> None:
        self._digests: dict[int, str] = {}
        self._alive: list[object] = []  # so that no id is used twice
        self.modules: set[types.ModuleType] = set()  # of the user's own

    def _is_users(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        path = getattr(module, "__file__", None)
        if name == "__main__" or module is None:
            return True
        is_library = not path or path.startswith(sysconfig.get_path("stdlib")) or "-packages" in path
        if is_library or str(name).partition(".")[0] in ("beam_pipeline", "shardwright"):
            return False
        self.modules.add(module)
        return True

    def digest(self, value: object) -> str:
        if value is None or isinstance(value, str | bytes | int | float):
            return ascii(value)
        if id(value) not in self._digests:
            self._alive.append(value)
            self._digests[id(value)] = "itself"  # for whatever inside it refers back to it
            parts = [type(value).__name__, *map(self.digest, self._members(value))]
            self._digests[id(value)] = _digest([part.encode() for part in parts])
        return self._digests[id(value)]

    def _of_function(self, function: types.FunctionType) -> list[object]:
        names = _names(function.__code__)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not yet assigned
                cells.append(cell.cell_contents)
        modules = [one for one in (*used.values(), *cells) if isinstance(one, types.ModuleType)]
        settings = [vars(one).get(name) for one in modules if self._is_users(one.__name__) for name in names]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used, settings]

    def _members(self, value: object) -> Sequence[object]:
        if isinstance(value, types.ModuleType):
            if self._is_users(value.__name__) and (path := getattr(value, "__file__", None)):
                with open(path, "rb") as file:
                    return [file.read()]
            return [value.__name__]
        if isinstance(value, types.FunctionType | type) and not self._is_users(value.__module__):
            return [value.__module__, value.__qualname__]
        if isinstance(value, types.FunctionType):
            return self._of_function(value)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, type):
            own = {
                name: one for name, one in vars(value).items() if callable(one) or not name.startswith(("__", "_abc_"))
            }
            return [value.__bases__, own]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(ascii, value))
        if isinstance(value, list | tuple):
            return list(value)
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if self._is_users(type(value).__module__) and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        import cloudpickle

        return [cloudpickle.dumps(value)]


def _names(code: types.CodeType) -> list[str]:
    inner = (name for one in code.co_consts if isinstance(one, types.CodeType) for name in _names(one))
    return sorted({*code.co_names, *inner})
