//! The patterns of `allowedImages`. Images are matched as they are written: no registry is assumed.

use redisop_protocol::image::split_registry;
use wildmatch::WildMatch;

const LONGEST: usize = 256;

/// An image reference, split up for matching.
pub struct Image<'a> {
    pub reference: &'a str,
    registry: &'a str,
    /// The part after the registry in three forms: without tag and digest, without the digest, and whole.
    forms: [&'a str; 3],
}

/// One entry of `allowedImages`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub as_written: String,
    /// `None` matches any registry.
    registry: Option<WildMatch>,
    rest: WildMatch,
}

impl<'a> Image<'a> {
    /// Splits the reference without validating it.
    pub fn new(reference: &'a str) -> Self {
        let (registry, rest) = split_registry(reference);
        let tagged = rest.split('@').next().unwrap_or(rest);
        Self { reference, registry, forms: [tagged.split(':').next().unwrap_or(tagged), tagged, rest] }
    }
}

impl Pattern {
    /// Returns `None` if the text is empty, too long, or has a character that no image reference has.
    pub fn new(text: &str) -> Option<Self> {
        if !(1..=LONGEST).contains(&text.len())
            || !text.chars().all(|c| c.is_ascii_alphanumeric() || "*._-:/@".contains(c))
        {
            return None;
        }
        let glob = if text.ends_with('/') { format!("{text}*") } else { text.to_owned() };
        // The registry is matched separately, or `*.corp.example/*` would allow `other.example/x.corp.example/redis`.
        let (registry, rest) = split_registry(&glob);
        let takes_any = registry.is_empty() && rest.starts_with('*');
        let registry = (!takes_any).then(|| WildMatch::new(registry));
        Some(Self { as_written: text.to_owned(), registry, rest: WildMatch::new(rest) })
    }

    /// Returns true if the pattern matches the image, with or without its tag and digest.
    pub fn allows(&self, image: &Image<'_>) -> bool {
        match &self.registry {
            _ if image.reference.len() > 2 * LONGEST => false,
            Some(registry) => {
                registry.matches(image.registry) && image.forms.iter().any(|form| self.rest.matches(form))
            }
            None => image.forms.iter().any(|form| {
                let after = image.forms[2].len() - form.len();
                self.rest.matches(&image.reference[..image.reference.len() - after])
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_may_leave_out_tag_and_digest_and_never_reaches_another_registry() {
        for (pattern, image, is_allowed) in [
            ("redis", "redis:8.8@sha256:0", true),
            ("redis:8.8", "redis:8.8@sha256:0", true),
            ("redis:8.*", "redis:8.8-alpine", true),
            ("redis:8.*", "redis:7.0", false),
            ("redis", "redis-other:8", false),
            ("redis", "other.example/redis", false),
            ("redis:*", "redis:5000/other", false),
            ("redis*", "redis.example/other", false),
            ("corp.example/", "corp.example/team/redis:8", true),
            ("corp.example:5000/*", "corp.example:5000/redis", true),
            ("*.corp.example/*", "eu.corp.example/redis", true),
            ("*.corp.example/*", "other.example/x.corp.example/redis", false),
            ("*/redis", "any.example/redis:8", true),
            ("*", "any.example/other", true),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().allows(&Image::new(image)), is_allowed, "{pattern} on {image}");
        }
    }
}
