"""What an hour of each resource costs."""

import math
import re
from collections.abc import Iterable, Mapping

from bridge.model.errors import Refusal

_PRICE = re.compile(r"(cpu|mem|node|billing|gpu(?::[\w.+-]+)?|\w+/[\w.:@+-]+) *= *(\S+)")
_GPU = "gres/gpu"


def parse_prices(texts: Iterable[str]) -> dict[str, float]:
    """By Slurm's name for the resource."""
    prices = {}
    for text in (part.strip() for joined in texts for part in joined.split(",")):
        match = _PRICE.fullmatch(text.lower())
        try:
            price = float(match[2]) if match else math.nan
        except ValueError:
            price = math.nan
        if not match or not 0 <= price < math.inf:
            raise Refusal(f"--price: {text!r} is not like cpu=0.04, mem=0.005, gpu=2.5 or gpu:a100=4")
        prices[f"gres/{match[1]}" if match[1].startswith("gpu") else match[1]] = price
    return prices


def cost(hours: Mapping[str, float], prices: Mapping[str, float]) -> float:
    """Memory is priced by the GiB. A GPU type with a price of its own is not charged as `gpu` too."""
    typed = {name: amount for name, amount in hours.items() if name.startswith(f"{_GPU}:")}
    gpus = hours.get(_GPU) or sum(typed.values())
    plain_gpus = gpus - sum(amount for name, amount in typed.items() if name in prices)
    amounts = {**hours, _GPU: plain_gpus, "mem": hours.get("mem", 0) / 1024}
    return sum(amounts.get(name, 0) * price for name, price in prices.items())
