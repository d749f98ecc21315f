//! The entry point for libFuzzer. The checks are in the gateway's crate, where the linters and a seeded test reach them.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| redisop_gateway::fuzzing::check(input));
