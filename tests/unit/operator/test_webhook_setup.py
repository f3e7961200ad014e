import pytest

from bridge.lab.certificates import self_signed
from bridge.model.errors import Refusal
from bridge.operator.certificate import Certificate
from bridge.operator.policies import webhook_address
from bridge.settings import load_settings


def address(**settings):
    return webhook_address(load_settings(slurm_url="http://slurm", **settings))


def test_the_address_is_a_url_or_a_service():
    assert address(admission_url="https://bridge:8443/") == {"url": "https://bridge:8443/pods"}
    service = {"namespace": "system", "name": "bridge", "port": 443, "path": "/pods"}
    assert address(admission_service="system/bridge") == {"service": service}
    assert address(admission_service="system/bridge:8443")["service"]["port"] == 8443
    with pytest.raises(Refusal, match="SBRIDGE_ADMISSION_URL or SBRIDGE_ADMISSION_SERVICE"):
        address()


def test_a_key_in_the_certificates_file_is_not_published(tmp_path):
    cert, key = self_signed(tmp_path / "tls", "127.0.0.1")
    both = tmp_path / "both.pem"
    both.write_text(key.read_text() + cert.read_text())
    assert Certificate(both, None, None).authority == cert.read_bytes()


def test_a_half_replaced_pair_changes_nothing(tmp_path):
    cert, key = self_signed(tmp_path / "tls", "127.0.0.1")
    new_cert, new_key = self_signed(tmp_path / "new", "127.0.0.1")
    certificate, before = Certificate(cert, key, None), cert.read_bytes()
    new_cert.replace(cert)
    with pytest.raises(Refusal, match="cannot load the TLS certificate"):
        certificate.reload()
    assert certificate.authority == before
    new_key.replace(key)
    certificate.reload()
    assert certificate.authority == cert.read_bytes()
