"""State that threads share."""

import os
import threading
from typing import Any
from weakref import WeakSet


class Shared:
    """Has a lock, and other state of this process, which is made anew after a fork or unpickling."""

    def __init__(self) -> None:
        self._renew()
        _live.add(self)

    def _renew(self) -> None:
        self._lock = threading.RLock()  # reentrant, because garbage collection may close a stream anywhere

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Shared.__init__(self)

    #: The attributes that `_renew` sets.
    _local: tuple[str, ...] = ("_lock",)


_live: WeakSet[Shared] = WeakSet()


def _renew_all() -> None:
    for shared in list(_live):
        shared._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
