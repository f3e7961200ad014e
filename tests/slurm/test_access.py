"""Ways to reach slurmrestd, and ways to fail."""

import asyncio
import ssl

import pytest

from bridge.lab.certificates import self_signed
from bridge.lab.slurm_config import REST_PORT
from bridge.model.errors import Refusal, Unavailable
from tests.slurm.jobs import COMPLETED, gone, placeholder, running


async def test_over_a_unix_socket(client, lab):
    lab.restart("slurmrestd", "unix:/run/lock/slurmrestd.sock")
    slurm = client(slurm_url=f"unix://{lab.slurm_path('/run/lock/slurmrestd.sock')}")
    assert (await slurm.site()).cluster == "lab"
    with pytest.raises(Refusal, match="Invalid qos"):
        await slurm.submit(placeholder(qos="gold"))


async def test_over_https_with_a_private_authority(client, lab, tmp_path):
    async def pump(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        from_slurm, to_slurm = await asyncio.open_connection(lab.address, REST_PORT)
        await asyncio.gather(pump(reader, to_slurm), pump(from_slurm, writer), return_exceptions=True)

    certificate, key = self_signed(tmp_path / "proxy", "127.0.0.1")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    url = f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    trusting = client(slurm_url=url, slurm_ca_file=certificate)
    try:
        assert (await trusting.site()).cluster == "lab"
        with pytest.raises(Refusal, match="Invalid qos"):
            await trusting.submit(placeholder(qos="gold"))
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await client(slurm_url=url).site()
    finally:
        await trusting.close()
        proxy.close()


async def test_a_refused_token_is_no_empty_queue_and_its_file_is_read_again(client, cluster, tmp_path):
    printed = cluster.slurm("scontrol", "token", "username=slurm")
    wrong = printed[:-8] + "AAAAAAAA"
    file = tmp_path / "token"
    file.write_text(wrong)
    slurm = client(slurm_jwt_key_file=None, slurm_token_file=file)
    calls = [slurm.site, slurm.states, slurm.jobs, slurm.nodes, slurm.partitions, slurm.graceful_qos]
    calls += [lambda: slurm.job(1), lambda: slurm.accounted(1), lambda: slurm.associations("alice")]
    for call in [*calls, lambda: slurm.submit(placeholder())]:
        with pytest.raises(Unavailable) as caught:
            await call()
        assert wrong[-40:] not in repr(caught.value)
    with pytest.raises(Unavailable, match="refused the bridge's token"):
        await slurm.states()

    file.write_bytes(b"\xef\xbb\xbf" + printed.encode() + b"\r\n")
    await slurm.states()
    assert (await running(slurm, placeholder())).user == "alice"


async def test_a_frozen_controller_is_unavailable(transport, client, lab):
    seen = []
    settings = {"slurm_url": "pyslurm://"} if transport == "pyslurm" else {}
    slurm = client(lambda name, _, error: seen.append((name, type(error))), slurm_timeout=2, **settings)
    await slurm.states()
    lab.freeze("slurmctld")
    results = await asyncio.gather(slurm.states(), slurm.job(1), slurm.nodes(), return_exceptions=True)
    assert [type(result) for result in results] == [Unavailable] * 3
    lab.thaw("slurmctld")
    assert await slurm.job(10_000_000) is None
    assert {("states", type(None)), ("states", Unavailable), ("nodes", Unavailable)} <= set(seen)


async def test_jobs_run_while_accounting_is_down(rest, lab):
    before = await rest.site(), await rest.partitions(), await rest.nodes()
    lab.stop("slurmdbd")
    assert (await rest.site(), await rest.partitions(), await rest.nodes()) == before
    job = await running(rest, placeholder())
    assert job in await rest.jobs()
    assert (await rest.states())[job.id] == "RUNNING"
    await rest.release(job, COMPLETED)
    assert (await gone(rest, job)).state == "COMPLETED"
    lab.stop("slurmctld")  # else it is slow to find slurmdbd again, and the next test's accounting lags


async def test_dead_daemons_are_unavailable(rest, lab):
    lab.add_slurm_conf("MessageTimeout=2")
    lab.restart("slurmrestd")
    await rest.site()
    lab.stop("slurmdbd")
    await asyncio.gather(
        *map(unavailable, [rest.accounted(1), rest.associations("bob"), rest.graceful_qos()])
    )

    lab.stop("slurmctld")
    calls = [rest.site(), rest.states(), rest.job(1), rest.jobs(), rest.nodes(), rest.partitions()]
    await asyncio.gather(*map(unavailable, [*calls, rest.submit(placeholder()), rest.drain("node1", "why")]))

    lab.stop("slurmrestd")
    await unavailable(rest.states())


async def unavailable(call):
    with pytest.raises(Unavailable):
        await call
