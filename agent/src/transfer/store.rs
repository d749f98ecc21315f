//! A directory in an S3 bucket, on which every call has a deadline.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, Checksum};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use redisop_protocol::access::Store;
use redisop_protocol::backup::{INDEX_FILE, Index, LARGEST_INDEX};

use super::connector::Connector;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The pairs of variables that give a pod an identity. Without a complete pair, the library would ask the node's
/// metadata address, and act with the node's rights.
const IDENTITIES: [[&str; 2]; 3] = [
    ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
];
/// The library's variables that a `podTemplate` may set, also beside a key from a Secret.
const OPTIONS: [&str; 4] =
    ["AWS_CHECKSUM_ALGORITHM", "AWS_SERVER_SIDE_ENCRYPTION", "AWS_SSE_KMS_KEY_ID", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST"];

/// A client for one directory in a bucket.
pub struct Bucket {
    pub objects: AmazonS3,
    root: Path,
}

impl Bucket {
    /// Sets up the client, without a request. Fails if there is neither a key nor an identity of the pod.
    pub fn open(store: &Store) -> Result<Self> {
        let Store { location, trusted, .. } = store;
        let objects = builder(store)?
            .with_bucket_name(&location.bucket)
            .with_allow_http(true)
            // Not every store supports bulk deletes.
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: TIMEOUT / 2, ..RetryConfig::default() })
            .with_http_connector(Connector::trusting(trusted.as_deref().unwrap_or_default())?)
            .build()?;
        Ok(Self { objects, root: location.path.iter().map(String::as_str).collect() })
    }

    /// Returns the path of an object under the directory.
    pub fn path(&self, parts: &[&str]) -> Path {
        self.root.parts().chain(parts.iter().map(|part| (*part).into())).collect()
    }

    /// Returns the size of an object, or `None` if it does not exist.
    pub async fn size(&self, parts: &[&str]) -> Result<Option<u64>> {
        ask(async { Ok(found(self.objects.head(&self.path(parts)).await)?.map(|object| object.size)) }).await
    }

    /// Reads the index in a subdirectory. Returns `None` if there is none, and an inner error if it is unusable.
    pub async fn index(&self, directory: &[&str]) -> Result<Option<Result<Index, String>>> {
        let path = self.path(&[directory, &[INDEX_FILE]].concat());
        ask(async {
            Ok(match found(self.objects.get(&path).await)? {
                Some(object) if object.meta.size > LARGEST_INDEX => Some(Err(format!("{INDEX_FILE} is too large"))),
                Some(object) => Some(Index::parse(&object.bytes().await?)),
                None => None,
            })
        })
        .await
    }

    /// Returns the files in each subdirectory, with their sizes.
    pub async fn directories(&self) -> Result<BTreeMap<String, BTreeMap<String, u64>>> {
        let mut directories: BTreeMap<String, BTreeMap<String, u64>> = BTreeMap::new();
        let mut objects = self.objects.list(Some(&self.root));
        while let Some(object) = ask(objects.try_next()).await? {
            let parts = object.location.prefix_match(&self.root).into_iter().flatten();
            if let [directory, file] = &parts.map(|part| part.as_ref().to_owned()).collect::<Vec<_>>()[..] {
                directories.entry(directory.clone()).or_default().insert(file.clone(), object.size);
            }
        }
        Ok(directories)
    }

    /// Removes one file. A missing file is no error.
    pub async fn remove(&self, directory: &str, file: &str) -> Result<()> {
        ask(async { found(self.objects.delete(&self.path(&[directory, file])).await).map(drop) }).await
    }
}

fn has_identity(is_set: impl Fn(&str) -> bool) -> bool {
    IDENTITIES.iter().any(|pair| pair.iter().all(|name| is_set(name)))
}

fn found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Runs a call to the store with a timeout. Of an error, only the root cause is kept: the library's own message has
/// times that differ with each try.
pub async fn ask<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(TIMEOUT, call).await.ok().context("the store does not answer")?;
    outcome.map_err(|error| anyhow!("the store failed: {}", in_short(&anyhow!(error).root_cause().to_string())))
}

fn in_short(answer: &str) -> String {
    let element = |name: &str| Some(answer.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let status = answer.trim_start_matches("Server returned non-2xx status code: ").trim_end_matches([':', ' ']);
    element("Code").zip(element("Message")).map_or(status.to_owned(), |(code, message)| format!("{code}: {message}"))
}

/// Returns the client's address, credentials and upload options.
fn builder(Store { location, key, session_token, .. }: &Store) -> Result<AmazonS3Builder> {
    let mut builder = match key {
        Some((id, key)) => AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(key),
        None => {
            let is_set = |name: &str| std::env::var(name).is_ok();
            ensure!(has_identity(is_set), "the pod has no identity for the store; name a Secret in secretName");
            AmazonS3Builder::from_env()
        }
    };
    // A bucket with Object Lock refuses uploads without a checksum. Other stores than AWS may not know it.
    if location.endpoint.is_none() {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    for name in OPTIONS {
        if let Ok(value) = std::env::var(name) {
            builder = builder.with_config(name.to_ascii_lowercase().parse()?, value);
        }
    }
    builder = session_token.iter().fold(builder, AmazonS3Builder::with_token);
    builder = location.region.iter().fold(builder, AmazonS3Builder::with_region);
    Ok(location.endpoint.iter().fold(builder, AmazonS3Builder::with_endpoint))
}

#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3ConfigKey;

    use super::*;

    #[test]
    fn half_of_an_identity_is_none() {
        let with = |variables: &[&str]| has_identity(|name| variables.contains(&name));
        assert!(with(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"]));
        assert!(!with(&["AWS_WEB_IDENTITY_TOKEN_FILE"]));
        assert!(!with(&["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_ROLE_ARN"]));
    }

    #[test]
    fn only_uploads_to_aws_carry_a_checksum_by_default() -> Result<()> {
        let checksum = |store: &Store| anyhow::Ok(builder(store)?.get_config_value(&AmazonS3ConfigKey::Checksum));
        let mut store = Store { key: Some(("id".into(), "secret".into())), ..Store::default() };
        assert_eq!(checksum(&store)?.as_deref(), Some("sha256"));
        store.location.endpoint = Some("https://s3.example".into());
        assert_eq!(checksum(&store)?, None);
        Ok(())
    }
}
