//! What the parts of a pipeline file ask of each other.

use super::{KafkaSpec, MessageFormat, SourceSpec, Spec, StageName, TableSpec, TargetSpec, TransformSpec};

/// Where in the file it is, and what.
pub type Mistake = (usize, String);

fn refuse(at: Option<usize>, message: &str) -> Result<(), Mistake> {
    at.map_or(Ok(()), |at| Err((at, message.into())))
}

pub fn check_ends(spec: &Spec) -> Result<(), Mistake> {
    if let SourceSpec::Kafka(source) = &spec.source {
        let at = source.pipeline.span().start;
        refuse(spec.kafka.is_none().then_some(at), "a source of type \"kafka\" needs a [kafka] block with `brokers`")?;
        let is_itself = source.pipeline.as_ref().0 == spec.name.0;
        refuse(is_itself.then_some(at), "a pipeline cannot read itself; give this one a `name` of its own")?;
    }
    let Some(TargetSpec { schedule, time_zone, interval, .. }) = &spec.target else {
        let ends_in_kafka = spec.kafka.is_some() && !matches!(spec.source, SourceSpec::Kafka(_));
        refuse((!ends_in_kafka).then_some(0), "the key target is missing")?;
        let has_sink = spec.transforms.iter().any(|transform| transform.at == StageName::Sink);
        return refuse(has_sink.then_some(0), "a transform has at = \"sink\", but there is no [target]");
    };
    let clash = schedule.as_ref().filter(|_| interval.is_some());
    refuse(clash.map(|it| it.span().start), "`schedule` and `interval` exclude each other; remove one")?;
    let stray = time_zone.as_ref().filter(|_| schedule.is_none());
    refuse(stray.map(|it| it.span().start), "`time_zone` is for a `schedule`; add one, or remove this")
}

pub fn check_format(kafka: &KafkaSpec) -> Result<(), Mistake> {
    match kafka.format {
        MessageFormat::Json => refuse(
            kafka.schema_registry.as_ref().map(|it| it.span().start),
            "format = \"json\" uses no registry; remove `schema_registry`, or set format = \"avro\"",
        ),
        MessageFormat::Avro => refuse(
            kafka.json_schemas.as_ref().filter(|it| !it.get_ref()).map(|it| it.span().start),
            "`json_schemas` is for JSON; set format = \"json\", or remove this",
        ),
    }
}

pub fn check_table(table: &TableSpec, source: &SourceSpec) -> Result<(), Mistake> {
    let key = table.key.as_ref().filter(|_| matches!(source, SourceSpec::Kafka(_)));
    refuse(
        key.map(|key| key.span().start),
        "Kafka's messages have their key already; give `key` in the pipeline that captures",
    )?;
    table.types.values().try_for_each(|ty| {
        tailrace_file::parse_type(ty.as_ref()).map(drop).map_err(|error| (ty.span().start, error.to_string()))
    })
}

/// Puts a `cast` before all transforms, for the `types` that the source cannot give by itself.
pub fn imply_casts(spec: &mut Spec) {
    let cast = |(name, table): (&String, &TableSpec)| {
        let given = match spec.source {
            SourceSpec::File(_) => return None,
            SourceSpec::Postgres(_) => table.as_text(),
            SourceSpec::Kafka(_) => Vec::new(),
        };
        let types = table.types.iter().filter(|(column, _)| !given.contains(column));
        let columns: toml::Table = types.map(|(column, ty)| (column.clone(), ty.as_ref().as_str().into())).collect();
        (!columns.is_empty()).then(|| TransformSpec {
            plugin: "cast".into(),
            tables: vec![name.clone()].into(),
            at: StageName::Capture,
            config: [("columns".into(), columns.into())].into_iter().collect(),
            limits: Default::default(),
            is_implied: true,
        })
    };
    let casts: Vec<_> = spec.tables.iter().filter_map(cast).collect();
    spec.transforms.splice(..0, casts);
}
