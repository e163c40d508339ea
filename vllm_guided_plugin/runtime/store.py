"""One copy of each mask, for all plans."""

_OVERHEAD = 200


class MaskStore:
    """Counts the plans that use each mask, and lets it go with the last of them."""

    def __init__(self) -> None:
        self.bytes = 0
        self._masks: dict[bytes, bytes] = {}
        self._users: dict[bytes, int] = {}

    def keep(self, mask: bytes, held: set[bytes]) -> bytes:
        """The shared copy, which is added to the masks that one plan has `held`."""
        mask = self._masks.setdefault(mask, mask)
        if mask not in held:
            held.add(mask)
            users = self._users[mask] = self._users.get(mask, 0) + 1
            self.bytes += (len(mask) + _OVERHEAD) * (users == 1)
        return mask

    def release(self, held: set[bytes]) -> None:
        for mask in held:
            self._users[mask] -= 1
            if not self._users[mask]:
                del self._users[mask], self._masks[mask]
                self.bytes -= len(mask) + _OVERHEAD
        held.clear()
