use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use redis_protocol::{resp2, resp3};

use super::*;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::with_cases(500) }
}

/// Strings with much that looks like RESP.
fn blob(kind: char) -> impl Strategy<Value = String> {
    "[\r\n*$0-3a]{0,12}".prop_map(move |text| format!("{kind}{}\r\n{text}\r\n", text.len()))
}

fn aggregate(kind: char, per_entry: usize, element: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    vec(vec(element, per_entry), 0..4)
        .prop_map(move |entries| format!("{kind}{}\r\n{}", entries.len(), entries.concat().concat()))
}

fn resp2_reply() -> BoxedStrategy<String> {
    let scalar = prop_oneof!["[+-][a-z *$]{0,8}\r\n", ":-?[1-9][0-9]{0,8}\r\n", "[$*]-1\r\n", blob('$')];
    scalar.prop_recursive(4, 24, 3, |element| aggregate('*', 1, element)).boxed()
}

fn resp3_reply() -> BoxedStrategy<String> {
    let verbatim = "[\r\na]{0,5}".prop_map(|text| format!("={}\r\ntxt:{text}\r\n", text.len() + 4));
    let lines = "([+-][a-z *$]{0,8}|[:(]-?[1-9][0-9]{0,8}|_|#[tf]|,-?1\\.5|,inf)\r\n";
    let scalar = prop_oneof![lines, blob('$'), blob('!'), verbatim];
    // The other parser accepts only strings and numbers as keys and as members of a set.
    let pairs = |kind: char, value: BoxedStrategy<String>| {
        vec((blob('$'), value).prop_map(|(key, value)| key + &value), 0..3)
            .prop_map(move |entries| format!("{kind}{}\r\n{}", entries.len(), entries.concat()))
    };
    let value = scalar.prop_recursive(4, 24, 3, move |element| {
        prop_oneof![
            aggregate('*', 1, element.clone()),
            aggregate('~', 1, blob('$').boxed()),
            pairs('%', element.clone()),
            (pairs('|', element), blob('$')).prop_map(|(attribute, value)| attribute + &value),
        ]
    });
    prop_oneof![4 => value.clone(), 1 => aggregate('>', 1, value.boxed())].boxed()
}

/// Returns where the frames end, if the input arrives in pieces that end at `cuts`.
fn ends(input: &[u8], cuts: &[usize], mut scan: impl FnMut(&[u8]) -> Result<Scanned, ProtocolError>) -> Vec<usize> {
    let (mut position, mut ends) = (0, vec![]);
    for &cut in cuts.iter().chain(&[input.len()]) {
        loop {
            let scanned = scan(&input[position..cut]).expect("it is valid");
            position += scanned.length;
            if !scanned.is_complete {
                break;
            }
            ends.push(position);
        }
    }
    ends
}

fn expect_agreement(
    input: &[u8],
    length_of: impl Fn(&[u8]) -> Option<usize>,
    scanned: impl Fn(&[usize]) -> Vec<usize>,
) {
    let mut wanted: Vec<usize> = vec![];
    while let start = wanted.last().copied().unwrap_or(0)
        && start < input.len()
    {
        wanted.push(start + length_of(&input[start..]).expect("the other parser accepts it"));
    }
    for cut in 0..=input.len() {
        assert_eq!(scanned(&[cut]), wanted, "split at {cut}");
    }
    assert_eq!(scanned(&Vec::from_iter(0..input.len())), wanted, "byte by byte");
}

fn resp2_length(bytes: &[u8]) -> Option<usize> {
    resp2::decode::decode_range(bytes).ok()?.map(|(_, length)| length)
}

fn reply_ends(input: &[u8], cuts: &[usize]) -> Vec<usize> {
    let mut scanner = ReplyScanner::default();
    ends(input, cuts, |bytes| scanner.scan(bytes))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn resp2_replies_end_where_redis_protocol_says_at_every_split(frames in vec(resp2_reply(), 1..4)) {
        let input = frames.concat().into_bytes();
        expect_agreement(&input, resp2_length, |cuts| reply_ends(&input, cuts));
    }

    #[test]
    fn resp3_replies_end_where_redis_protocol_says_at_every_split(frames in vec(resp3_reply(), 1..4)) {
        let input = frames.concat().into_bytes();
        let length_of = |bytes: &[u8]| resp3::decode::complete::decode_range(bytes).ok()?.map(|(_, length)| length);
        expect_agreement(&input, length_of, |cuts| reply_ends(&input, cuts));
    }

    #[test]
    fn requests_end_where_redis_protocol_says_at_every_split(frames in vec(aggregate('*', 1, blob('$').boxed()), 1..4)) {
        let input = frames.concat().into_bytes();
        expect_agreement(&input, resp2_length, |cuts| {
            let mut scanner = RequestScanner::default();
            ends(&input, cuts, |bytes| scanner.scan(bytes))
        });
    }

    #[test]
    fn an_encoded_request_has_its_words(given in vec(vec(any::<u8>(), 0..20), 0..5)) {
        let request = encode(&given);
        prop_assert_eq!(Vec::from_iter(words(&request)), given);
    }
}

#[test]
fn a_number_has_one_spelling() {
    for line in ["*01\r\n", "*+1\r\n", "*-0\r\n", "*\r\n", "*-\r\n", "*1 \r\n", "*1\rx", "*1\n", "*1234567890123456789"]
    {
        assert_eq!(header(line.as_bytes(), ProtocolError::InvalidCount), Err(ProtocolError::InvalidCount), "{line:?}");
    }
}

#[test]
fn a_push_inside_an_array_is_not_one_of_its_elements() {
    let reply = b"*1\r\n>1\r\n+message\r\n:1\r\n";
    assert_eq!(reply_ends(reply, &[]), [reply.len()]);
}
