"""The chart's certificate over the years."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from bridge.model.errors import Refusal
from bridge.operator.issuer import renewed

HOSTS = ["sbridge.home.svc", "192.0.2.7"]
START = datetime(2030, 1, 1, tzinfo=UTC)


def verify(certificate, authorities, now, host=HOSTS[0]):
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(authorities))).time(now)
    policy.build_server_verifier(x509.DNSName(host)).verify(x509.load_pem_x509_certificate(certificate), [])


def test_a_client_whose_authority_is_half_a_year_old_trusts_it_for_25_years():
    history = [renewed({}, HOSTS, START)]
    for week in range(1, 25 * 52):
        now = START + timedelta(weeks=week)
        history.append(renewed(history[-1], HOSTS, now))
        for files in history[-2:]:  # a replica may still serve the one before
            verify(files["tls.crt"], history[max(week - 26, 0)]["ca.crt"], now)
    assert len({files["tls.crt"] for files in history}) < len(history) / 4
    assert max(files["ca.crt"].count(b"BEGIN") for files in history) == 2


def test_a_new_name_gets_a_new_certificate_from_the_same_authority():
    first = renewed({}, HOSTS, START)
    assert renewed(first, HOSTS, START) == first
    second = renewed(first, [*HOSTS, "Bridge.Example.org"], START)
    verify(second["tls.crt"], first["ca.crt"], START, "bridge.example.org")


def test_a_removed_or_expired_authority_is_replaced_with_its_certificate():
    first = renewed({}, HOSTS, START)
    for files, now in (first | {"ca.key": b""}, START), (first, START + timedelta(days=5000)):
        fresh = renewed(files, HOSTS, now)
        assert fresh["ca.crt"] != first["ca.crt"]
        verify(fresh["tls.crt"], fresh["ca.crt"], now)


def test_someone_elses_certificate_is_left_alone():
    with pytest.raises(Refusal, match=r"did not issue ca\.crt"):
        renewed({"ca.crt": b"theirs", "ca.key": b"theirs"}, HOSTS, START)
