//! Image references, split as they are written. The usual parsers add `docker.io` and `latest`, which would change what
//! `allowedImages` and `imageMirror` apply to.

/// The parts of a reference such as `registry.example:5000/team/redis:8.8@sha256:...`.
pub struct Reference<'a> {
    /// Empty if the reference names no registry.
    pub registry: &'a str,
    /// The path within the registry, such as `team/redis`.
    pub repository: &'a str,
    pub tag: Option<&'a str>,
}

impl<'a> Reference<'a> {
    /// Splits the reference without validating it.
    pub fn split(reference: &'a str) -> Self {
        let (registry, rest) = split_registry(reference);
        let tagged = rest.split_once('@').map_or(rest, |(tagged, _digest)| tagged);
        match tagged.split_once(':') {
            Some((repository, tag)) => Self { registry, repository, tag: Some(tag) },
            None => Self { registry, repository: tagged, tag: None },
        }
    }
}

/// Splits the registry off a reference, as a container runtime does. The registry is empty if there is none.
pub fn split_registry(reference: &str) -> (&str, &str) {
    let is_host = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
    reference.split_once('/').filter(is_host).unwrap_or(("", reference))
}
