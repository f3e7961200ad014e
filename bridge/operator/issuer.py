"""Issues the service's certificate from an authority of its own, and renews both before they expire."""

import base64
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bridge.kube.client import Kube
from bridge.kube.kinds import Endpoint
from bridge.model.errors import Refusal

LIFE = timedelta(days=90)
RENEW_WITH = timedelta(days=60)  # left, so that a month of failed renewals does no harm
AUTHORITY_LIFE = timedelta(days=3650)
# The next authority is published this long before the last expires, so that clients can learn it.
SUCCESSION = timedelta(days=365)

_SECRETS = Endpoint("v1", "secrets")
_PEM = serialization.Encoding.PEM
_KEY_START = b"-----BEGIN PRIVATE KEY-----"


class _Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def left(self, now: datetime) -> timedelta:
        return self.certificate.not_valid_after_utc - now


async def keep_current(kube: Kube, namespace: str, name: str, hosts: Sequence[str]) -> bool:
    """Renew what is due in an existing Secret. Returns whether anything was."""
    path = _SECRETS.path(namespace, name)
    secret = await kube.call("GET", path)
    files = {entry: base64.b64decode(text) for entry, text in secret.get("data", {}).items()}
    if (new := renewed(files, hosts, datetime.now(UTC))).items() <= files.items():
        return False
    data = {entry: base64.b64encode(content).decode() for entry, content in new.items()}
    version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
    await kube.patch(path, {"metadata": version, "data": data})
    return True


def renewed(files: Mapping[str, bytes], hosts: Sequence[str], now: datetime) -> dict[str, bytes]:
    """The entries ca.crt, ca.key, tls.crt and tls.key as they should be now."""
    names = x509.SubjectAlternativeName(map(_general_name, hosts))
    authorities = [pair for pair in _read(files, "ca") if pair.left(now) > timedelta()]
    if all(pair.left(now) < SUCCESSION for pair in authorities):
        authorities.append(_issue(None, x509.BasicConstraints(ca=True, path_length=0), now, AUTHORITY_LIFE))
    issuers = [pair.certificate.subject for pair in authorities]
    good = [
        pair
        for pair in _read(files, "tls")
        if pair.left(now) > RENEW_WITH
        and pair.certificate.issuer in issuers
        and names in [extension.value for extension in pair.certificate.extensions]
    ]
    oldest = next(pair for pair in authorities if pair.left(now) > LIFE)
    return _write("ca", authorities) | _write("tls", good or [_issue(oldest, names, now, LIFE)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        if not host.isascii():
            raise Refusal(f"{host!r} is no IP address or host name; write it in ASCII") from None
        return x509.DNSName(host.lower())


def _issue(issuer: _Pair | None, purpose: x509.ExtensionType, now: datetime, life: timedelta) -> _Pair:
    """With no issuer, an authority."""
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    name = x509.Name.from_rfc4514_string("CN=sbridge" if issuer else f"CN=sbridge authority {serial:x}")
    signer = issuer.key if issuer else key
    usage = x509.KeyUsage(True, False, False, False, False, issuer is None, False, False, False)
    builder = (
        x509.CertificateBuilder(
            issuer.certificate.subject if issuer else name, name, key.public_key(), serial
        )
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + life)
        .add_extension(purpose, critical=issuer is None)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    return _Pair(builder.sign(signer, hashes.SHA256()), key)


def _read(files: Mapping[str, bytes], stem: str) -> list[_Pair]:
    """Deleting either entry has the pair made afresh."""
    certificates, keys = files.get(f"{stem}.crt"), files.get(f"{stem}.key")
    if not (certificates and keys):
        return []
    pairs = []
    try:
        texts = keys.split(_KEY_START)[1:]
        for certificate, text in zip(x509.load_pem_x509_certificates(certificates), texts, strict=True):
            key = serialization.load_pem_private_key(_KEY_START + text, password=None)
            if not isinstance(key, ec.EllipticCurvePrivateKey):
                raise ValueError
            pairs.append(_Pair(certificate, key))
    except ValueError:
        raise Refusal(
            f"the bridge did not issue {stem}.crt and {stem}.key; remove them to start afresh"
        ) from None
    return pairs


def _write(stem: str, pairs: Sequence[_Pair]) -> dict[str, bytes]:
    plain = (_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {
        f"{stem}.crt": b"".join(pair.certificate.public_bytes(_PEM) for pair in pairs),
        f"{stem}.key": b"".join(pair.key.private_bytes(*plain) for pair in pairs),
    }
