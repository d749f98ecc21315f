//! Chooses the image that replaces the old one.

use redisop_api::redis::IMAGE;
use redisop_protocol::version::{Version, check_supported};

use super::Input;
use super::draft::Draft;
use super::origin::Field;

/// The supported release that behaves most like the older ones.
const OLDEST: &str = "redis:7.0";
/// These vendors build their images around their own scripts, so a stock image replaces them.
const VENDORS: [&str; 4] = ["opstree", "bitnami", "bitnamilegacy", "bitnamisecure"];

/// Sets the image of the servers. An empty `old` stands for a vendor's image of unknown version.
pub fn choose(draft: &mut Draft<'_>, old: &str, input: &Input<'_>) {
    let (image, reason) = match &input.args.image {
        Some(image) => (image.clone(), None),
        None => replacement(old),
    };
    draft.notes.extend(reason.map(|reason| format!("the image is {image}, since {reason}; --image chooses another")));
    draft.set("spec.image", image);
}

/// Reports the Sentinels' own image as not carried over.
pub fn leave_sentinels(image: &Field<'_>) {
    image.leave("the Sentinels run the image of the servers");
}

fn replacement(old: &str) -> (String, Option<String>) {
    let is_vendors = old.split('/').rev().nth(1).is_some_and(|owner| VENDORS.contains(&owner));
    let version = Version::of_image(old);
    let (image, reason) = match version {
        _ if old.is_empty() => {
            (IMAGE.to_owned(), "no version is named, and it reads the data of older ones".to_owned())
        }
        Some(version) if check_supported(old).is_err() => {
            (OLDEST.to_owned(), format!("{old} is {version}, and 7.0 is the oldest that redisop runs"))
        }
        Some(version) if is_vendors => (version.image(), format!("that is the stock image for {old}")),
        None if is_vendors => (IMAGE.to_owned(), format!("{old} is no stock image, and names no version")),
        _ => return (old.to_owned(), None),
    };
    (image, Some(reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_run_is_replaced_and_each_replacement_has_a_reason() {
        for (old, new) in [
            ("redis:6.2.6-alpine", "redis:7.0"),
            ("redis:7.2.4-alpine", "redis:7.2.4-alpine"),
            ("registry.example/opstree/redis:v7.0.12", "redis:7.0"),
            ("opstree/redis:latest", IMAGE),
            ("bitnami/redis:7.4.1-debian-12-r0", "redis:7.4"),
            ("bitnami/valkey:8.1.0", "valkey/valkey:8.1"),
            ("registry.example/team/cache:stable", "registry.example/team/cache:stable"),
        ] {
            let (image, reason) = replacement(old);
            assert_eq!((image.as_str(), reason.is_some()), (new, old != new), "{old}");
        }
    }
}
