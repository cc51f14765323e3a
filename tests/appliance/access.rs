//! TLS, and changing tokens and certificates under a running daemon.

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use sumac_apps::built_in;
use sumac_prover_daemon::{Daemon, Tls};

use crate::{harness::*, process::*};

/// Writes a new authority's certificate to `authority`, and a server's under it.
pub fn certify(folder: &Path, authority: &str) -> (String, Tls) {
    let mut terms = CertificateParams::default();
    terms.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = CertifiedIssuer::self_signed(terms, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &issuer);
    let certificate = write(folder, "server.pem", &certificate.unwrap().pem(), 0o644).into();
    let key = write(folder, "server.key", &key.serialize_pem(), 0o600).into();
    (write(folder, authority, &issuer.pem(), 0o644), Tls { certificate, key })
}

#[test]
fn https_is_served_to_those_who_trust_the_certificate_and_a_renewal_needs_no_restart() {
    let mut service = Service::paused_bank();
    service.stop();
    let (first, tls) = certify(service.scratch.path(), "first.pem");
    let daemon =
        Daemon::start(&service.folder, &built_in(), &options(|o| o.tls = Some(tls.clone())));
    let url = daemon.as_ref().unwrap().url();
    let balances = |url: &str, authority: &str| {
        let mut balances = command(&["balances", "--url", url, "--dir"]);
        balances.arg(service.folder.path()).env("SUMAC_CA_FILE", authority);
        balances
    };
    expect(&mut balances(&url, &first), 0, "alice,EUR,1.00");
    expect(&mut balances(&url, ""), 1, "name its tls.pem");
    sumac(&["verify", &url], 2, "name its tls.pem");
    expect(&mut balances(&url, tls.key.to_str().unwrap()), 1, "holds no certificate");
    expect(&mut balances(&url.replace("https", "http"), &first), 1, "try https://");
    sumac(&["ready", "--listen", &url["https://".len()..], "--tls-cert", &first], 0, "ready");

    // Half of a renewal leaves the old certificate in force.
    let key = write(
        service.scratch.path(),
        "server.key",
        &KeyPair::generate().unwrap().serialize_pem(),
        0o600,
    );
    std::thread::sleep(std::time::Duration::from_millis(1100));
    expect(&mut balances(&url, &first), 0, "alice");
    assert!(tls.check().unwrap_err().to_string().contains("does not fit the certificate"));
    let (second, _) = certify(service.scratch.path(), "second.pem");
    eventually(|| balances(&url, &second).output().unwrap().status.success().then_some(()));
    expect(&mut balances(&url, &first), 1, "certificate");

    write(service.scratch.path(), "server.key", &fs::read_to_string(key).unwrap(), 0o644);
    assert!(tls.check().unwrap_err().to_string().contains("chmod 600"));
}

#[test]
fn a_rotated_token_works_until_it_is_retired_and_its_successor_at_once() {
    let mut service = Service::paused_bank();
    let dir = service.folder.path().to_str().unwrap().to_owned();
    let token = |verb, exit, words| {
        sumac(&["token", verb, "app", "--dir", &dir], exit, words).trim().to_owned()
    };
    let answers = |service: &Service, tokens: [&str; 2]| {
        tokens.map(|token| get(&format!("{}/v1/assets", service.url()), Some(token)).0)
    };
    let old = token("show", 0, "");
    token("rotate", 0, "has a new token");
    let new = token("show", 0, "");
    assert_eq!(answers(&service, [&new, &old]), [200, 200]);
    token("rotate", 1, "retire it first");
    service.restart(|options| options.service.paused = true);
    assert_eq!(answers(&service, [&new, &old]), [200, 200]);
    token("retire", 0, "no longer works");
    assert_eq!(answers(&service, [&new, &old]), [200, 401]);
    token("retire", 0, "There is no old token");

    // A file that is spoilt locks nobody out, and lets nobody in. It does stop the next start.
    write(&service.folder.secret_path(""), "app.token", &old, 0o644);
    assert_eq!(answers(&service, [&old, &new]), [401, 200]);
    service.stop();
    let refusal = Daemon::start(&service.folder, &built_in(), &options(|_| ())).err().unwrap();
    assert!(refusal.to_string().contains("app.token: it holds a secret"), "{refusal}");
}
