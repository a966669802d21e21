//! From a URL to the driver's settings.

use std::error::Error as _;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pub(super) pool_size: usize,
}

impl Settings {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let mut url = url.to_owned();
        let mode = take_option(&mut url, "sslmode");
        let roots = take_option(&mut url, "sslrootcert");
        let pool_size = take_option(&mut url, "pool_size")
            .map_or(Some(16), |size| size.parse().ok())
            .filter(|size| (1..=1024).contains(size))
            .ok_or_else(|| invalid("`pool_size` must be from 1 to 1024"))?;

        let mut config: Config = url.parse().map_err(|error| explain(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        let mode = match mode.as_deref() {
            None if is_local(&config) && roots.is_none() => SslMode::Disable,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some("prefer") => SslMode::Prefer,
            Some("disable") => SslMode::Disable,
            Some(_) => {
                return Err(invalid(
                    "`sslmode` must be disable, prefer, require or verify-full",
                ));
            }
        };
        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("tieline");
        }
        if config.get_connect_timeout().is_none() {
            // Short enough that the next of several hosts gets its turn.
            config.connect_timeout(Duration::from_secs(3));
        }
        if config.get_hosts().len().max(config.get_hostaddrs().len()) > 1 {
            // After a failover the first of them may be a standby.
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(Self {
            config,
            tls: tls(mode, roots.as_deref())?,
            pool_size,
        })
    }
}

/// Removes an option that the driver does not know, or not in full.
fn take_option(url: &mut String, name: &str) -> Option<String> {
    let (base, query) = url.rsplit_once('?')?;
    let value_of = |pair| str::strip_prefix(pair, name)?.strip_prefix('=');
    let value = percent_decode_str(query.rsplit('&').find_map(value_of)?)
        .decode_utf8_lossy()
        .into_owned();
    let others: Vec<_> = query
        .split('&')
        .filter(|pair| value_of(pair).is_none())
        .collect();
    *url = format!("{base}?{}", others.join("&"));
    Some(value)
}

fn is_local(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        })
}

fn tls(mode: SslMode, roots: Option<&str>) -> Result<MakeRustlsConnect> {
    let failed = |error: rustls::Error| Error::Failed(format!("cannot set up TLS: {error}"));
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds without CMake"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let builder = match roots {
        _ if mode == SslMode::Disable => builder.with_root_certificates(RootCertStore::empty()),
        None | Some("system") => builder.with_platform_verifier().map_err(failed)?,
        Some(path) => builder.with_root_certificates(read_roots(path)?),
    };
    let mut config = builder.with_no_client_auth();
    // The server insists on this with `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_roots(path: &str) -> Result<RootCertStore> {
    let unusable =
        |why: &dyn std::fmt::Display| invalid(&format!("cannot use `sslrootcert`: {why}"));
    let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
    let mut roots = RootCertStore::empty();
    for certificate in
        CertificateDer::pem_slice_iter(pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&pem))
    {
        let certificate = certificate.map_err(|_| unusable(&"it is not well-formed PEM"))?;
        roots.add(certificate).map_err(|error| unusable(&error))?;
    }
    if roots.is_empty() {
        Err(unusable(&"it holds no PEM certificate"))
    } else {
        Ok(roots)
    }
}

/// The driver's other messages quote parts of the URL, which may be parts of a password.
fn explain(error: &tokio_postgres::Error) -> Error {
    let cause = error.source().map(ToString::to_string);
    let safe = cause
        .as_deref()
        .filter(|cause| cause.starts_with("invalid value for option"));
    invalid(safe.unwrap_or("it is malformed or has an unknown option; percent-encode the password"))
}

fn invalid(why: &str) -> Error {
    Error::Invalid(format!("invalid PostgreSQL URL: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_by_default() {
        for (host, local) in [
            ("localhost", true),
            ("127.0.0.1:5433", true),
            ("[::1]", true),
            ("db.example", false),
            ("localhost,db.example", false),
            ("localhost/db?hostaddr=192.0.2.1", false),
        ] {
            assert_eq!(
                is_local(&format!("postgres://{host}").parse().unwrap()),
                local,
                "{host}"
            );
        }
    }

    #[test]
    fn our_options_are_taken_and_the_rest_reach_the_driver() {
        let url = "postgres://u:p%3F@db.example/d?pool_size=3&application_name=a&sslmode=disable";
        let Settings {
            config, pool_size, ..
        } = Settings::parse(url).unwrap();
        assert_eq!((pool_size, config.get_ssl_mode()), (3, SslMode::Disable));
        assert_eq!(config.get_application_name(), Some("a"));
        assert_eq!(config.get_password(), Some(&b"p?"[..]));
    }

    #[test]
    fn of_several_hosts_the_primary_is_chosen() {
        let settings = Settings::parse("postgres://a.test,b.test/d?sslmode=disable").unwrap();
        let wanted = settings.config.get_target_session_attrs();
        assert_eq!(wanted, TargetSessionAttrs::ReadWrite);
    }

    #[test]
    fn a_pool_has_from_1_to_1024_connections() {
        for (size, is_valid) in [(0, false), (1, true), (1024, true), (1025, false)] {
            let settings = Settings::parse(&format!("postgres://localhost/d?pool_size={size}"));
            assert_eq!(settings.is_ok(), is_valid, "{size}");
        }
    }

    #[test]
    fn a_bad_url_is_never_quoted() {
        for url in [
            "postgres://u:a@b?hunter2=x@localhost/d",
            "postgres://u:a@b:hunter2@localhost/d",
            "postgres://u:hunter2@localhost/d?sslmode=hunter2",
            "postgres:hunter2",
        ] {
            let Err(Error::Invalid(message)) = Settings::parse(url) else {
                panic!("{url}")
            };
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
