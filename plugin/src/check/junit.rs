//! `-o junit`: a JUnit XML report, with a test case for each resource and for each file that cannot be read.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Entry;
use super::remarks::{self, Level, Remark};
use crate::documents::Unreadable;
use crate::terminal::plain;

struct Case<'a> {
    file: String,
    name: String,
    remarks: Vec<Remark<'a>>,
}

/// Renders one test suite. A refusal is a failure, an unreadable file an error, and warnings are a case's output.
pub fn report(entries: &[Entry<'_>], unreadable: &[Unreadable]) -> anyhow::Result<String> {
    let resources = entries.iter().map(|entry| Case {
        file: entry.document.place_of("").position().file,
        name: format!("{}/{}", entry.kind, entry.name),
        remarks: remarks::on_resource(entry),
    });
    let files = unreadable.iter().map(|error| Case {
        file: error.position.file.clone(),
        name: "the file can be read".to_owned(),
        remarks: vec![remarks::on_file(error)],
    });
    let cases: Vec<Case<'_>> = resources.chain(files).collect();
    let refused = entries.iter().filter(|entry| !entry.allowed).count();
    let [tests, failures, errors] = [cases.len(), refused, unreadable.len()].map(|count| count.to_string());

    let mut writer = Writer::new_with_indent(vec![], b' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").write_inner_content(|writer| {
        let attributes = [("name", "redisop"), ("tests", &tests), ("failures", &failures), ("errors", &errors)];
        let suite = writer.create_element("testsuite").with_attributes(attributes);
        suite.write_inner_content(|writer| cases.iter().try_for_each(|case| write_case(writer, case))).map(drop)
    })?;
    // A manifest can have these two characters, and XML cannot.
    Ok(String::from_utf8(writer.into_inner())?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}") + "\n")
}

fn write_case(writer: &mut Writer<Vec<u8>>, case: &Case<'_>) -> io::Result<()> {
    let (file, name) = (plain(&case.file), plain(&case.name));
    let element = writer.create_element("testcase").with_attributes([("classname", &*file), ("name", &*name)]);
    let content = |writer: &mut Writer<Vec<u8>>| {
        for (level, tag) in [(Level::Unreadable, "error"), (Level::Refused, "failure"), (Level::Warning, "system-out")]
        {
            let remarks: Vec<&Remark<'_>> = case.remarks.iter().filter(|remark| remark.level == level).collect();
            let Some(first) = remarks.first() else { continue };
            let summary = (level != Level::Warning).then_some(("message", first.message.as_str()));
            let lines: String = remarks.iter().map(|remark| remark.line(level.as_str())).collect();
            writer.create_element(tag).with_attributes(summary).write_text_content(BytesText::new(lines.trim_end()))?;
        }
        Ok(())
    };
    element.write_inner_content(content).map(drop)
}
