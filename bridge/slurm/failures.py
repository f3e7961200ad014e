"""Slurm's error numbers (`slurm_errno.h`), and which of them mean no rather than not now."""

from bridge.model.errors import BridgeError, Refusal, Unavailable

UNSPECIFIED = -1
NO_SUCH_JOB = 2017
NO_SUCH_NODE = 2018
ALREADY_DONE = 2021
JOB_FINISHED = 2084
NODE_EXISTS = 2168
UNKNOWN_USER = 6010
JOB_OVER = frozenset({NO_SUCH_JOB, ALREADY_DONE, JOB_FINISHED})
BAD_CREDENTIAL = frozenset({1007, 6000, 6001, 9008})

# An immediate allocation failed for a reason that the queue would wait out: priority, busy or
# unavailable nodes, licenses, limits, reservations, a partition that is down, or a need to preempt.
MUST_WAIT = frozenset(
    {2013, 2015, 2016, 2035, 2040, 2042, 2050, 2055, 2056, 2059, 2068, 2070, 2074, 2078}
    | {2100, 2101, 2118, 2120, 2125, 2177, 2179}
)

# The job table is full, the disk is, the controller is on standby or broken, or submissions are paused.
_PASSING = frozenset({2007, 2019, 2020, 2027, 2090, 2105, 2131})
# The controller's verdicts, its topology plugins', a missing time limit, and values that do not parse.
_VERDICTS = (range(2000, 3000), range(7200, 7300), range(8000, 8001), range(9200, 9300))


class Rejection(Refusal):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class BadCredential(Unavailable):
    pass


class TooLarge(Refusal):
    def __init__(self, size: int) -> None:
        super().__init__(f"Slurm's reply has {size} bytes")


def failure(number: int, message: str, *, submitting: bool = False) -> BridgeError:
    if number in BAD_CREDENTIAL:
        return BadCredential(f"Slurm refused the bridge's token: {message}")
    if submitting and number == UNKNOWN_USER:
        return Rejection(number, f"Slurm does not know the user: {message}")
    by_plugin = submitting and number == UNSPECIFIED  # how a site's job_submit plugin usually says no
    if by_plugin or (number not in _PASSING and any(number in verdicts for verdicts in _VERDICTS)):
        return Rejection(number, message)
    return Unavailable(f"Slurm could not answer: {message}")
