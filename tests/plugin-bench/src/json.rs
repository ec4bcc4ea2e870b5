//! One JSON call per event, into a core module in a wasmtime that is set up as the host's is.

use std::hint::black_box;
use std::path::Path;

use bench_workload::{Answer, BATCHES, Event, Measurement, best_time, events};
use wasmtime::{Config, Engine, Instance, Memory, Module, Store, TypedFunc};

use crate::Result;

pub struct JsonTimes {
    /// From typed rows to typed rows, like the other measurements: the host encodes, calls and decodes.
    pub whole: Measurement,
    /// As if events came as JSON and left as JSON.
    pub call_nanos: f64,
}

struct Guest {
    store: Store<()>,
    memory: Memory,
    input: usize,
    function: TypedFunc<u32, u64>,
}

impl Guest {
    fn start(path: &Path, export: &str) -> Result<Self> {
        let engine = Engine::new(Config::new().cranelift_nan_canonicalization(true).epoch_interruption(true))?;
        let mut store = Store::new(&engine, ());
        store.set_epoch_deadline(1);
        let instance = Instance::new(&mut store, &Module::from_file(&engine, path)?, &[])?;
        let memory = instance.get_memory(&mut store, "memory").ok_or("the JSON guest exports no memory")?;
        let input = instance.get_typed_func::<(), u32>(&mut store, "input")?.call(&mut store, ())? as usize;
        Ok(Self { function: instance.get_typed_func(&mut store, export)?, store, memory, input })
    }

    /// `None` if the event is dropped.
    fn call(&mut self, event: &[u8]) -> Result<Option<&[u8]>> {
        self.memory.write(&mut self.store, self.input, event)?;
        let place = self.function.call(&mut self.store, event.len() as u32)?;
        Ok((place != 0).then(|| &self.memory.data(&self.store)[(place >> 32) as usize..][..place as u32 as usize]))
    }

    fn transform(&mut self, event: &Event, buffer: &mut Vec<u8>) -> Result<Option<Event<'_>>> {
        buffer.clear();
        serde_json::to_writer(&mut *buffer, event)?;
        Ok(self.call(buffer)?.map(serde_json::from_slice).transpose()?)
    }
}

pub fn measure(export: &str, computes: Option<&str>, modules: &Path) -> Result<JsonTimes> {
    let mut guest = Guest::start(&modules.join("bench_json_abi.wasm"), export)?;
    let (batches, buffer): (Vec<_>, _) = ((0..BATCHES).map(events).collect(), &mut Vec::new());
    let (mut answers, mut encoded) = (Vec::new(), Vec::new());
    for batch in &batches {
        let mut answer = Answer { sources: Vec::new(), columns: computes.iter().map(|_| Vec::new()).collect() };
        for (row, event) in (0..).zip(batch) {
            let Some(result) = guest.transform(event, buffer)? else { continue };
            answer.sources.push(row);
            if let Some(field) = computes {
                answer.columns[0].push(serde_json::to_value(result)?[field].as_str().map(Vec::from));
            }
        }
        answers.push(answer);
        encoded.push(batch.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?);
    }
    let nanos_per_event =
        best_time(|batch| batches[batch].iter().for_each(|event| drop(black_box(guest.transform(event, buffer)))));
    let call_nanos = best_time(|batch| encoded[batch].iter().for_each(|event| drop(black_box(guest.call(event)))));
    Ok(JsonTimes { whole: Measurement { nanos_per_event, answers }, call_nanos })
}
