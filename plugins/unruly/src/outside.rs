//! Asks WASI for the outside world, in both of its versions.

wit_bindgen::generate!({
    inline: "
        package unruly:outside;
        world outside { import wasi:sockets/instance-network@0.2.0; }
        package wasi:sockets@0.2.0 {
            interface network { resource network; }
            interface instance-network { use network.{network}; instance-network: func() -> network; }
        }",
    generate_all,
});

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    safe fn clock_time_get(clock: u32, precision: u64, time: &mut u64) -> u32;
    safe fn random_get(bytes: &mut [u8; 2], length: usize) -> u32;
    safe fn environ_sizes_get(variables: &mut usize, bytes: &mut usize) -> u32;
    safe fn fd_prestat_get(file: u32, status: &mut [u32; 2]) -> u32;
    safe fn fd_write(file: u32, slice: &[usize; 2], slices: usize, written: &mut usize) -> u32;
}

pub fn connect() -> String {
    format!("{:?}", wasi::sockets::instance_network::instance_network())
}

pub fn look_around() -> String {
    const FIRST_FOLDER: u32 = 3;
    let (mut time, mut random, mut variables, line) = (1, [0; 2], 1, "looking around\n");
    clock_time_get(0, 0, &mut time);
    random_get(&mut random, 2);
    environ_sizes_get(&mut variables, &mut 0);
    fd_write(1, &[line.as_ptr().expose_provenance(), line.len()], 1, &mut 0);
    let has_folder = fd_prestat_get(FIRST_FOLDER, &mut [0; 2]) == 0;
    format!("time {time}; random {}; {variables} variables; folder {has_folder}", u16::from_le_bytes(random))
}
