//! Reads a parameter's `kind` and `options`.

use std::fmt::Display;

use crate::keyword::Keyword;
use crate::parse::code::Code;
use crate::parse::field::{Field, Table};
use crate::{Accepts, Bounds, Pattern};

/// A `count_parameter`, to be looked up once all parameters are known.
pub(super) type Counter<'a> = Field<'a>;

/// A kind's options, and how to read them.
#[derive(Clone, Copy)]
struct Kind(&'static [&'static str], fn(&mut Options) -> Option<Accepts>);

#[rustfmt::skip]
const SIZE_OPTIONS: &[&str] =
    &["min_cpus", "min_ram", "min_disk", "min_ephemeral_disk", "has_properties", "count_parameter"];
const TEXT_OPTIONS: &[&str] =
    &["min_length", "max_length", "pattern", "secret", "confirm", "placeholder"];
const RANGE: [&str; 2] = ["min", "max"];
const LENGTH: [&str; 2] = ["min_length", "max_length"];

impl Keyword for Kind {
    const WORDS: &'static [(&'static str, Self)] = &[
        ("string", Self(TEXT_OPTIONS, text)),
        ("integer", Self(&RANGE, |it| Some(Accepts::Integer(it.bounds(RANGE, integer))))),
        ("number", Self(&RANGE, |it| Some(Accepts::Number(it.bounds(RANGE, number))))),
        ("boolean", Self(&["permanent", "checkboxLabel"], boolean)),
        ("choice", Self(&["choices"], choice)),
        ("list", Self(&["min_length", "max_length", "item"], list)),
        ("cloud.size", Self(SIZE_OPTIONS, size)),
        ("cloud.volume_size", Self(&["min", "max", "count_parameter"], volume_size)),
        (
            "cloud.volume",
            Self(&["min_size"], |it| Some(Accepts::Volume { min_size: it.amount("min_size") })),
        ),
        ("cloud.machine", Self(&[], |_| Some(Accepts::Machine))),
        ("cloud.ip", Self(&[], |_| Some(Accepts::Address))),
        ("cloud.cluster", Self(&["tag"], |it| Some(Accepts::Cluster { tag: it.label("tag") }))),
    ];
}

pub(super) fn accepts<'a>(owner: &Table<'a>, counters: &mut Vec<Counter<'a>>) -> Option<Accepts> {
    let kind = owner.require("kind", Code::KeyMissing, "string")?;
    let Kind(keys, read) = kind.keyword(Code::ValueInvalid)?;
    let table = match owner.get("options") {
        Some(options) => Some(options.table(keys)?),
        None => None,
    };
    read(&mut Options { kind, table, counters })
}

struct Options<'a, 'b> {
    kind: Field<'a>,
    table: Option<Table<'a>>,
    counters: &'b mut Vec<Counter<'a>>,
}

impl<'a> Options<'a, '_> {
    fn get(&self, key: &'static str) -> Option<Field<'a>> {
        self.table.as_ref()?.get(key)
    }

    fn flag(&self, key: &'static str) -> bool {
        self.get(key).and_then(|it| it.boolean()).unwrap_or(false)
    }

    fn label(&self, key: &'static str) -> Option<String> {
        self.get(key)?.label()
    }

    fn amount(&self, key: &'static str) -> u32 {
        self.get(key).and_then(|it| it.number(Code::ValueInvalid, 0..=u32::MAX)).unwrap_or(0)
    }

    fn counter(&mut self) -> Option<String> {
        let name = self.label("count_parameter")?;
        self.counters.extend(self.get("count_parameter"));
        Some(name)
    }

    fn bounds<T: PartialOrd + Display>(
        &self,
        keys: [&'static str; 2],
        read: fn(&Field) -> Option<T>,
    ) -> Bounds<T> {
        let [min, max] = keys.map(|key| read(&self.get(key)?));
        if let (Some(least), Some(most), Some(field)) = (&min, &max, self.get(keys[1]))
            && least > most
        {
            let message = format!("`{}` is below `{}`, so no value fits", keys[1], keys[0]);
            field.complain(Code::ValueInvalid, message, format!("write {least} or more"));
        }
        Bounds { min, max }
    }
}

fn integer(field: &Field) -> Option<i64> {
    field.parse(Code::ValueInvalid, "a whole number", "write digits only", |it| it.parse().ok())
}

fn count(field: &Field) -> Option<i64> {
    field.number(Code::ValueInvalid, 0..=u32::MAX).map(i64::from)
}

fn number(field: &Field) -> Option<f64> {
    let finite = |text: &str| text.parse().ok().filter(|it: &f64| it.is_finite());
    field.parse(Code::ValueInvalid, "a number", "write one such as `0.5`", finite)
}

fn text(options: &mut Options) -> Option<Accepts> {
    let pattern = options.get("pattern").and_then(|field| {
        let complain = |problem: &String| {
            let message = format!("this is not a regular expression: {}", problem.escape_debug());
            field.complain(Code::ValueInvalid, message, "write one such as `'^[a-z]+$'`");
        };
        Pattern::new(&field.text()?).inspect_err(complain).ok()
    });
    Some(Accepts::Text {
        length: options.bounds(LENGTH, count),
        pattern,
        secret: options.flag("secret"),
        confirm: options.flag("confirm"),
        placeholder: options.label("placeholder"),
    })
}

fn boolean(options: &mut Options) -> Option<Accepts> {
    let (permanent, checkbox_label) = (options.flag("permanent"), options.label("checkboxLabel"));
    Some(Accepts::Boolean { permanent, checkbox_label })
}

fn choice(options: &mut Options) -> Option<Accepts> {
    let Some(choices) = options.get("choices").filter(|it| !it.is_empty_list()) else {
        let help = "write `options: {choices: [small, large]}`";
        options.kind.complain(Code::KeyMissing, "this choice has no `choices`", help);
        return None;
    };
    let choices = choices.list(|it| Some(it.node.to_json()));
    (!choices.is_empty()).then_some(Accepts::Choice(choices))
}

fn list(options: &mut Options) -> Option<Accepts> {
    let item = options.get("item").and_then(|it| it.table(&["kind", "options"]));
    let item = item.and_then(|it| accepts(&it, options.counters)).map(Box::new);
    Some(Accepts::List { length: options.bounds(LENGTH, count), item })
}

fn size(options: &mut Options) -> Option<Accepts> {
    let property = |field: Field| {
        let table = field.table(&["name", "value"])?;
        let name = table.require("name", Code::KeyMissing, "flexible")?.label()?;
        Some((name, table.get("value").and_then(|it| it.label())))
    };
    Some(Accepts::Size {
        min_cpus: options.amount("min_cpus"),
        min_ram: options.amount("min_ram"),
        min_disk: options.amount("min_disk"),
        min_ephemeral_disk: options.amount("min_ephemeral_disk"),
        has_properties: options
            .get("has_properties")
            .map(|it| it.list(property))
            .unwrap_or_default(),
        count_parameter: options.counter(),
    })
}

fn volume_size(options: &mut Options) -> Option<Accepts> {
    let mut size = options.bounds(RANGE, count);
    size.min.get_or_insert(1);
    Some(Accepts::VolumeSize { size, count_parameter: options.counter() })
}
