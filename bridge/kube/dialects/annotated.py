"""A gang with no object: `sbridge.dev/group` and `sbridge.dev/group-size`, on the pods or their owner."""

from bridge.kube.dialects.base import Claim, Declared, GroupDialect
from bridge.kube.dialects.lineage import Lineage
from bridge.kube.kinds import Json
from bridge.model import names
from bridge.model.options import parse_options


class Annotated(GroupDialect):
    prefix = "group"

    def claim(self, lineage: Lineage) -> Claim | None:
        name = (lineage.annotation(names.GANG) or "").strip()
        if name:
            return Claim(name)
        # A size alone is a mistake, which `declared` names.
        return Claim("", gang=False) if (lineage.annotation(names.GANG_SIZE) or "").strip() else None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        size = lineage.annotation(names.GANG_SIZE) or ""
        return Declared(parse_options({"group": claim.name, "group-size": size}).group_size or 1)
