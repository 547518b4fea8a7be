//! Triton's forms for a place in object storage, and the client for each.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

pub(crate) const SCHEMES: [(&str, Cloud); 3] =
    [("s3://", Cloud::Amazon), ("gs://", Cloud::Google), ("as://", Cloud::Azure)];
/// A download may take as long as it likes, provided that it moves.
const TIMEOUTS: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::Timeout, "24h"), (ClientConfigKey::ReadTimeout, "30s")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    /// Where Triton is told to put its own copy.
    pub fn folder_variable(self) -> &'static str {
        match self {
            Self::Amazon => "TRITON_AWS_MOUNT_DIRECTORY",
            Self::Google => "TRITON_GCS_MOUNT_DIRECTORY",
            Self::Azure => "TRITON_AZURE_MOUNT_DIRECTORY",
        }
    }
}

pub(crate) struct Address<'a> {
    pub cloud: Cloud,
    /// The URL of a private S3 server, or the name of an Azure account.
    host: Option<String>,
    bucket: &'a str,
    pub prefix: Path,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let known = |&(scheme, cloud)| Some((cloud, text.strip_prefix(scheme)?));
        let (cloud, rest) = SCHEMES.iter().find_map(known).context("this is no bucket")?;
        let protocol = ["http://", "https://"].into_iter().find(|start| rest.starts_with(start));
        let mut parts = rest[protocol.map_or(0, str::len)..].split('/').filter(|p| !p.is_empty());
        let first = parts.next().unwrap_or_default();
        // The address goes into the log and the metrics, so it is not repeated here.
        ensure!(
            !first.contains('@') && !rest.contains('?'),
            "a repository's address takes no credentials or query; set them in the environment"
        );
        let (host, bucket) = match cloud {
            Cloud::Amazon if protocol.is_some() || first.contains(':') => {
                (Some(format!("{}{first}", protocol.unwrap_or("http://"))), parts.next())
            }
            _ if protocol.is_some() => (None, None),
            Cloud::Azure => {
                (Some(first.trim_end_matches(".blob.core.windows.net").into()), parts.next())
            }
            _ => (None, Some(first)),
        };
        let Some(bucket) = bucket.filter(|name| !name.is_empty()) else {
            bail!(
                "{text:?} is not s3://BUCKET/PATH, s3://[https://]HOST:PORT/BUCKET/PATH, \
                 gs://BUCKET/PATH or as://ACCOUNT/CONTAINER/PATH"
            );
        };
        Ok(Self { cloud, host, bucket, prefix: Path::parse(Vec::from_iter(parts).join("/"))? })
    }

    /// With the credentials and settings of the environment.
    pub fn connect(&self) -> Result<Box<dyn ObjectStore>> {
        // A start should fail soon, and a poll comes again anyway.
        let retry_timeout = Duration::from_secs(30);
        let retry = RetryConfig { max_retries: 3, retry_timeout, ..RetryConfig::default() };
        Ok(match self.cloud {
            Cloud::Amazon => {
                let mut s3 = AmazonS3Builder::from_env().with_allow_http(true);
                for (key, value) in TIMEOUTS {
                    s3 = s3.with_config(AmazonS3ConfigKey::Client(key), value);
                }
                check_credentials(&s3)?;
                if let Some(endpoint) = &self.host {
                    s3 = s3.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
                }
                Box::new(s3.with_bucket_name(self.bucket).with_retry(retry).build()?)
            }
            Cloud::Google => {
                let mut google = GoogleCloudStorageBuilder::from_env();
                for (key, value) in TIMEOUTS {
                    google = google.with_config(GoogleConfigKey::Client(key), value);
                }
                Box::new(google.with_bucket_name(self.bucket).with_retry(retry).build()?)
            }
            Cloud::Azure => {
                let mut azure = MicrosoftAzureBuilder::from_env().with_allow_http(true);
                for (key, value) in TIMEOUTS {
                    azure = azure.with_config(AzureConfigKey::Client(key), value);
                }
                // The name that Triton and Azure's own command line use.
                if let Ok(key) = env::var("AZURE_STORAGE_KEY") {
                    azure = azure.with_access_key(key.trim());
                }
                let azure = azure.with_account(self.host.as_deref().unwrap_or_default());
                Box::new(azure.with_container_name(self.bucket).with_retry(retry).build()?)
            }
        })
    }
}

/// `object_store` asks the instance's metadata service even if Amazon's own variable forbids that.
fn check_credentials(s3: &AmazonS3Builder) -> Result<()> {
    use AmazonS3ConfigKey as Key;
    let has = |keys: &[Key]| keys.iter().all(|key| s3.get_config_value(key).is_some());
    let is_true = |text: String| text.eq_ignore_ascii_case("true");
    ensure!(
        !env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(is_true)
            || s3.get_config_value(&Key::SkipSignature).is_some_and(is_true)
            || has(&[Key::AccessKeyId])
            || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
            || has(&[Key::ContainerCredentialsRelativeUri])
            || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile]),
        "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
         AWS_SKIP_SIGNATURE=true for a public bucket"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tritons_forms_are_read() {
        for (text, host, prefix) in [
            ("s3://b", None, ""),
            ("s3://b//café 1/x/", None, "café 1/x"),
            ("s3://minio:9000/b/x", Some("http://minio:9000"), "x"),
            ("s3://https://store.example/b/x", Some("https://store.example"), "x"),
            ("gs://b/x", None, "x"),
            ("as://account/b/x", Some("account"), "x"),
            ("as://account.blob.core.windows.net/b", Some("account"), ""),
        ] {
            let found = Address::parse(text).unwrap();
            let found = (found.host.as_deref(), found.bucket, found.prefix.as_ref());
            assert_eq!(found, (host, "b", prefix));
        }
        for text in ["s3://", "s3://host:1", "as://a", "gs://http://h/b", "s3://b/../x"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
        for text in ["s3://me:secret@host:1/b", "as://a/b?sig=secret"] {
            assert!(!Address::parse(text).err().unwrap().to_string().contains("secret"));
        }
    }
}
