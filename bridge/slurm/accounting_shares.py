"""Slurm's fair-share tree."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from bridge.model.accounts import Share
from bridge.slurm.transport import Calls, Endpoint, Lane

_SHARES = Endpoint("shares", Lane.READ, "GET", "shares")
_INHERITS = 0x7FFFFFFF  # Fairshare=parent


class _Number(Struct, frozen=True):
    set: bool = False
    number: float | None = None


class _Row(Struct):
    class FairShare(Struct):
        factor: _Number = _Number()

    name: str
    type: list[str]
    fairshare: FairShare
    parent: str = ""
    partition: str = ""
    shares: _Number = _Number()
    usage: int = 0

    @property
    def is_user(self) -> bool:
        return "USER" in self.type

    @property
    def own_shares(self) -> int | None:
        number = int(self.shares.number or 0)
        return None if number == _INHERITS else number


class _Reply(Struct):
    class Tree(Struct):
        shares: list[_Row] = []

    shares: Tree


async def read_shares(calls: Calls) -> list[Share]:
    children: defaultdict[str, list[_Row]] = defaultdict(list)
    for row in (await calls.read(_SHARES, _Reply)).shares.shares:
        children[row.parent].append(row)
    total = sum(root.usage for root in children[""])

    def contenders(account: str) -> int:
        """The shares at one level. The children of an account that inherits compete with its siblings."""
        return sum(
            contenders(row.name) if row.own_shares is None and not row.is_user else row.own_shares or 0
            for row in children[account]
        )

    # Slurm's own normalised figures are per level or per cluster, depending on the algorithm.
    def walk(account: str, depth: int, whole: float, level: int) -> Iterator[Share]:
        for row in children[account]:
            shares = row.own_shares
            entitlement = whole if shares is None else whole * shares / max(level, 1)
            factor = row.fairshare.factor.number if row.fairshare.factor.set else None
            yield Share(
                account=account if row.is_user else row.name,
                user=row.name if row.is_user else None,
                partition=row.partition or None,
                depth=depth,
                shares=shares,
                entitlement=entitlement,
                usage=row.usage,
                use=row.usage / max(total, 1),
                factor=factor if row.is_user else factor or None,
            )
            if not row.is_user:
                yield from walk(
                    row.name, depth + 1, entitlement, level if shares is None else contenders(row.name)
                )

    return [share for root in children[""] for share in walk(root.name, 0, 1, contenders(root.name))]
