//! The flags for TLS. Those of gRPC are Triton's, and those of HTTP follow them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use despina_endpoints::Tls;

use super::values::Switch;

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsArgs {
    /// Whether HTTP is served over TLS [default: false]
    #[arg(switch = "http-use-ssl")]
    http_use_ssl: Option<bool>,

    /// The same, and every client must show a certificate [default: false]
    #[arg(switch = "http-use-ssl-mutual")]
    http_use_ssl_mutual: Option<bool>,

    /// The server's certificate chain, as PEM
    #[arg(long, value_name = "FILE")]
    http_server_cert: Option<PathBuf>,

    /// The server's private key, as PEM
    #[arg(long, value_name = "FILE")]
    http_server_key: Option<PathBuf>,

    /// The authorities that sign the clients' certificates, as PEM
    #[arg(long, value_name = "FILE")]
    http_root_cert: Option<PathBuf>,

    /// As --http-use-ssl, for gRPC
    #[arg(switch = "grpc-use-ssl")]
    grpc_use_ssl: Option<bool>,

    /// As --http-use-ssl-mutual, for gRPC
    #[arg(switch = "grpc-use-ssl-mutual")]
    grpc_use_ssl_mutual: Option<bool>,

    /// As --http-server-cert, for gRPC
    #[arg(long, value_name = "FILE")]
    grpc_server_cert: Option<PathBuf>,

    /// As --http-server-key, for gRPC
    #[arg(long, value_name = "FILE")]
    grpc_server_key: Option<PathBuf>,

    /// As --http-root-cert, for gRPC
    #[arg(long, value_name = "FILE")]
    grpc_root_cert: Option<PathBuf>,
}

impl TlsArgs {
    /// For HTTP, and for gRPC.
    pub fn settings(self) -> Result<[Option<Tls>; 2]> {
        let http = [self.http_server_cert, self.http_server_key, self.http_root_cert];
        let grpc = [self.grpc_server_cert, self.grpc_server_key, self.grpc_root_cert];
        Ok([
            of_port("HTTP", self.http_use_ssl, self.http_use_ssl_mutual, http)?,
            of_port("gRPC", self.grpc_use_ssl, self.grpc_use_ssl_mutual, grpc)?,
        ])
    }
}

fn of_port(
    name: &str,
    is_on: Option<bool>,
    mutual: Option<bool>,
    [certificate, key, authorities]: [Option<PathBuf>; 3],
) -> Result<Option<Tls>> {
    let (flag, is_mutual) = (format!("--{}", name.to_lowercase()), mutual == Some(true));
    // In Triton, even --grpc-use-ssl-mutual=false switches TLS on.
    if !is_mutual && !is_on.unwrap_or(mutual.is_some() && certificate.is_some()) {
        if certificate.or(key).or(authorities).is_some() {
            log::warn!("{name} is not encrypted: its certificates need {flag}-use-ssl=true");
        }
        return Ok(None);
    }
    let client_authorities = match authorities {
        file if is_mutual => Some(file.context(format!("mutual TLS needs {flag}-root-cert"))?),
        Some(_) => {
            log::warn!(
                "{name} clients are not verified: {flag}-root-cert needs {flag}-use-ssl-mutual=true"
            );
            None
        }
        None => None,
    };
    Ok(Some(Tls {
        certificate: certificate.context(format!("TLS needs {flag}-server-cert"))?,
        key: key.context(format!("TLS needs {flag}-server-key"))?,
        client_authorities,
    }))
}
