import os

import pytest

from bridge.model.errors import Refusal
from bridge.settings import load_settings


def settings_from(monkeypatch, **values):
    variables = {f"SBRIDGE_{name.upper()}": value for name, value in values.items()}
    monkeypatch.setattr(os, "environ", variables)
    return load_settings()


def test_settings_from_an_env_file_with_crlf(monkeypatch):
    values = {
        "slurm_url": "http://slurm:6820",
        "slurm_token_file": __file__,
        "log_level": "debug",
        "register_nodes": "false",
        "admission_exempt_namespaces": "kube-system,slurm",
    }
    clean = settings_from(monkeypatch, **values)
    values |= {"log_level": "DEBUG", "admission_exempt_namespaces": "kube-system, Slurm"}
    values |= {"tls_cert_file": "", "listen": ""}
    assert settings_from(monkeypatch, **{name: f"{value}\r" for name, value in values.items()}) == clean


def test_a_blank_setting_that_is_required_is_named(monkeypatch):
    with pytest.raises(Refusal, match="SBRIDGE_SLURM_URL: Field required"):
        settings_from(monkeypatch, slurm_url="\r")
