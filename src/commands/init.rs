//! `init`.

use anyhow::Result;
use sumac_host::say;
use sumac_protocol::{service::Mode, signature::PublicKey, trace::Genesis};

use super::{Directory, KeySource, Program, certificate, founding};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
    /// The admin's public key [default: a new key, kept in the folder]
    #[arg(long, value_name = "KEY")]
    admin: Option<PublicKey>,
    /// A name or an IP address for the service's certificate, besides this host's name and loopback
    #[arg(long, env = "SUMAC_TLS_NAME", value_name = "HOST", value_delimiter = ',', value_parser = certificate::host)]
    tls_name: Vec<String>,
}

pub fn run(arguments: &Arguments, program: &Program) -> Result<()> {
    let Arguments { directory, source, admin, tls_name } = arguments;
    let folder = directory.folder();
    let plan = source.plan(&program.registry)?;
    program.require_no_chain(plan.app.name())?;
    folder.require_free()?;
    let (Genesis { service, charter, keys, .. }, tls) = founding::in_claimed(&folder, || {
        let keys = plan.provide(&folder.keys())?;
        let tls = folder.make_certificate(tls_name)?;
        Ok((founding::create(&folder, keys, *admin)?, tls))
    })?;

    say!("Created the {} service {service} in {}", charter.app, folder.path().display());
    say!("It uses protocol {}.", keys.protocol());
    say!("{}", source.caveat());
    if charter.mode == Mode::Published {
        say!("Its state is published: whoever can read its trace can read every record.");
    }
    let (secrets, pins) = (folder.secret_path(""), folder.pins());
    say!("Its tokens are in {}, and its pins in {}.", secrets.display(), pins.display());
    say!("Under `sumac serve --https`, clients on other hosts need {}.", tls.certificate.display());
    Ok(())
}
