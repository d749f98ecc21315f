//! Prints `deploy/crds.yaml`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("# Generated from api/ by `make crds`.");
    print!("{}", serde_saphyr::to_string_multiple(&redisop_api::crds())?);
    Ok(())
}
