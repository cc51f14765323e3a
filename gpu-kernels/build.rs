//! Compiles `cuda/` into a static library when nvcc is found, and sets `cfg(cuda)`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

/// Slowest first, so that the jobs end together. Each is a whole program: no device linking.
const SOURCES: [&str; 7] =
    ["msm/fixed_base", "msm/stock", "ntt", "msm/tables", "trials/trials", "runtime", "sparse"];
const RELEASE_ARCHITECTURES: [u32; 3] = [80, 89, 90];

fn main() {
    println!("cargo::rustc-check-cfg=cfg(cuda)");
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(required("OUT_DIR"));

    let mut architectures = Vec::new();
    if let Some(nvcc) = find_nvcc() {
        println!("cargo::rerun-if-changed=cuda");
        println!("cargo::rerun-if-changed={}", nvcc.display());
        architectures = choose_architectures();
        // Clippy links nothing, so it needs only the `cfg`.
        if !watched("RUSTC_WORKSPACE_WRAPPER").is_some_and(|name| name.contains("clippy")) {
            let objects = compile_all(&nvcc, &flags(&architectures), &out);
            link(&nvcc, &objects, &out);
        }
        println!("cargo::rustc-cfg=cuda");
    }
    fs::write(out.join("architectures.rs"), format!("&{architectures:?}"))
        .expect("OUT_DIR is writable");
}

fn required(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo did not set {name}"))
}

fn watched(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn find_nvcc() -> Option<PathBuf> {
    let search = |name: &str| {
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).map(|folder| folder.join(name));
        let found = on_path.chain([name.into()]).find(|file| file.is_file())?;
        found.canonicalize().ok()
    };
    match watched("NVCC").as_deref() {
        Some("off") => None,
        Some(name) => Some(search(name).unwrap_or_else(|| {
            panic!("NVCC is {name:?}, which does not exist; set NVCC=off to build without CUDA")
        })),
        // PATH is watched only while nvcc is missing: with nvcc, a rebuild is too dear.
        None => search("nvcc").or_else(|| {
            watched("PATH");
            None
        }),
    }
}

/// Sorted, and never empty.
fn choose_architectures() -> Vec<u32> {
    let Some(list) = watched("SUMAC_CUDA_ARCHS") else {
        return match required("PROFILE").as_str() {
            "release" => RELEASE_ARCHITECTURES.to_vec(),
            _ => vec![local_architecture().unwrap_or(90)],
        };
    };
    let parse = |item: &str| {
        let number = item.trim().trim_start_matches("sm_").parse().ok();
        number.filter(|&number| number >= 80).unwrap_or_else(|| {
            panic!("SUMAC_CUDA_ARCHS is {list:?}; expected numbers from 80 up, such as 80,90")
        })
    };
    let mut architectures: Vec<u32> = list.split(',').map(parse).collect();
    architectures.sort_unstable();
    architectures.dedup();
    architectures
}

/// That of this machine's first card, unless the build is for the emulator.
fn local_architecture() -> Option<u32> {
    if watched("CUDA_ON_CPU").is_some() {
        return None;
    }
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let output = Command::new("nvidia-smi").args(query).output().ok()?;
    let first = String::from_utf8(output.stdout).ok()?.lines().next()?.trim().replace('.', "");
    first.parse().ok().filter(|&number| number >= 80)
}

/// Machine code for each architecture, and PTX for the newest, which later cards compile on load.
fn flags(architectures: &[u32]) -> Vec<String> {
    let mut flags = Vec::from(
        ["-std=c++17", "-O2", "-lineinfo", "-DFEATURE_BLS12_381", "-Xcompiler=-fPIC"]
            .map(String::from),
    );
    flags.extend(["DEP_SPPARK_ROOT", "DEP_BLST_C_SRC"].map(|name| format!("-I{}", required(name))));
    for (index, number) in architectures.iter().enumerate() {
        let mut code = format!("sm_{number}");
        if index + 1 == architectures.len() {
            code = format!("[{code},compute_{number}]");
        }
        flags.push(format!("-gencode=arch=compute_{number},code={code}"));
    }
    flags
}

fn compile_all(nvcc: &Path, flags: &[String], out: &Path) -> Vec<PathBuf> {
    let objects = SOURCES.map(|name| out.join(name.replace('/', "_")).with_extension("o"));
    let queue = Mutex::new(SOURCES.iter().zip(&objects));
    let next = || queue.lock().expect("no job panics while holding the queue").next();
    thread::scope(|scope| {
        for _ in 0..required("NUM_JOBS").parse().unwrap_or(1).clamp(1, SOURCES.len()) {
            scope.spawn(|| {
                while let Some((name, object)) = next() {
                    compile(nvcc, flags, Path::new(&format!("cuda/{name}.cu")), object);
                }
            });
        }
    });
    objects.to_vec()
}

/// Skips the work if the compiler, the flags, the source and our headers are as they were, since
/// Cargo reruns this script for a changed timestamp alone.
fn compile(nvcc: &Path, flags: &[String], source: &Path, object: &Path) {
    let mut inputs: Vec<PathBuf> = ["cuda", "cuda/field", "cuda/msm", "cuda/trials"]
        .iter()
        .flat_map(|folder| fs::read_dir(folder).expect("the CUDA sources are there").flatten())
        .map(|entry| entry.path())
        .filter(|path| path == source || path.extension().is_some_and(|end| end == "cuh"))
        .collect();
    inputs.sort();
    let mut hasher = DefaultHasher::new();
    (nvcc, fs::metadata(nvcc).and_then(|file| file.modified()).ok(), flags).hash(&mut hasher);
    inputs.iter().for_each(|path| fs::read(path).expect("a readable source").hash(&mut hasher));
    let (stamp, digest) = (object.with_extension("stamp"), hasher.finish().to_le_bytes());

    if !object.exists() || !fs::read(&stamp).is_ok_and(|old| old == digest) {
        let _ = fs::remove_file(&stamp);
        run(Command::new(nvcc).args(flags).arg("-c").arg(source).arg("-o").arg(object));
        fs::write(stamp, digest).expect("OUT_DIR is writable");
    }
}

/// The static CUDA runtime looks for the driver only when first called, so the binary starts on a
/// machine that has none.
fn link(nvcc: &Path, objects: &[PathBuf], out: &Path) {
    let archive = out.join("libsumac_cuda.a");
    let _ = fs::remove_file(&archive);
    run(Command::new(nvcc).arg("--lib").args(objects).arg("-o").arg(archive));
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static=sumac_cuda");

    // Where a distribution's packages put it instead, the linker finds it unaided.
    let toolkit = nvcc.ancestors().nth(2).unwrap_or(Path::new("/"));
    let for_target = format!("targets/{}-linux/lib", required("CARGO_CFG_TARGET_ARCH"));
    let mut folders = ["lib64", &for_target, "lib"].into_iter().map(|name| toolkit.join(name));
    if let Some(folder) = folders.find(|folder| folder.join("libcudart_static.a").exists()) {
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    println!("cargo::rustc-link-lib=static:-bundle=cudart_static");
    println!("cargo::rustc-link-lib=stdc++");
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let complaints = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&complaints)
    );
}
