"""Self-signed certificates, each its own authority."""

import datetime
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bridge.lab.host import write


def self_signed(stem: Path, *addresses: str) -> tuple[Path, Path]:
    """Write `stem.crt`, valid for these IP addresses, and `stem.key`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, stem.name)])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.KeyUsage(True, False, False, False, False, True, False, False, False), critical=True
        )
        .add_extension(x509.SubjectAlternativeName(x509.IPAddress(ip_address(a)) for a in addresses), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate_file, key_file = stem.with_suffix(".crt"), stem.with_suffix(".key")
    write(certificate_file, certificate.public_bytes(pem))
    write(key_file, key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain), 0o600)
    return certificate_file, key_file
