//! Enforces the module rules of `docs/architecture.md` on the non-test source.

use std::collections::BTreeMap;
use std::path::Path;

use regex_automata::meta::Regex;

/// Lowest first. A module imports only from lower layers.
const LAYERS: [&[&str]; 10] = [
    &["common"],
    &["json"],
    &["text"],
    &["history", "host", "store", "tail"],
    &["feature", "wake"],
    &["watch", "events", "restart", "browser", "daemon"],
    &["control", "subscriptions"],
    &["engine", "cli"],
    &["binding"],
    &["bin", "lib"],
];

/// The code of each module, by its path below the crate root, without comments and tests.
type Modules = BTreeMap<String, String>;

fn read_modules(directory: &Path, prefix: &str, modules: &mut Modules) {
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name.ends_with("tests") || name.starts_with("test_") || ["fuzz", "config_docs"].contains(&name) {
            continue;
        }
        if path.is_dir() {
            read_modules(&path, &format!("{prefix}{name}::"), modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = std::fs::read_to_string(&path).unwrap();
            let lines = source.lines().take_while(|line| *line != "mod tests {");
            // In an inline module, `super` is the file itself.
            let is_code = |line: &&str| !line.trim_start().starts_with("//") && !line.starts_with("    use super::");
            let code: Vec<_> = lines.filter(is_code).collect();
            modules.insert(
                format!("{prefix}{name}").trim_suffix("::mod").into(),
                code.join("\n").replace("pub(in crate::", "pub("),
            );
        }
    }
}

fn read_crate() -> Modules {
    let mut modules = Modules::new();
    read_modules(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")), "", &mut modules);
    modules
}

fn find_all<'a>(pattern: &Regex, code: &'a str) -> Vec<&'a str> {
    pattern.captures_iter(code).map(|captures| &code[captures.get_group(1).unwrap().range()]).collect()
}

/// `a::{b, c::d}` becomes `a::b` and `a::c::d`.
fn expand_use_tree(tree: &str) -> Vec<String> {
    let (mut prefixes, mut paths) = (vec![String::new()], Vec::new());
    for part in tree.split_inclusive(['{', '}', ',']) {
        let path = prefixes.last().unwrap().clone() + part.trim_end_matches(['{', '}', ',']).trim();
        if part.ends_with('{') {
            prefixes.push(path);
            continue;
        }
        paths.extend((!path.ends_with("::")).then(|| path.split(" as ").next().unwrap().to_owned()));
        prefixes.pop_if(|_| part.ends_with('}'));
    }
    paths
}

/// The modules that each module names, in a `use` declaration or in a path that starts with `crate` or `super`.
fn build_import_graph(modules: &Modules) -> BTreeMap<&str, Vec<&str>> {
    let use_pattern = Regex::new(r"\buse ([\w:{},*\s]+);").unwrap();
    let path_pattern = Regex::new(r"[^:\w]((?:crate|super)(?:::\w+)+)[^:\w]").unwrap();
    let resolve_path = |importer: &str, path: &str| {
        let mut segments: Vec<_> = importer.split("::").collect();
        let first = path.split("::").next().unwrap();
        (["crate", "super", "self"].contains(&first) || modules.contains_key(&format!("{importer}::{first}")))
            .then_some(())?;
        for segment in path.split("::") {
            match segment {
                "crate" => segments.clear(),
                "super" => _ = segments.pop(),
                "self" => {}
                name => segments.push(name),
            }
        }
        let module =
            (1..=segments.len()).rev().find_map(|length| modules.get_key_value(&segments[..length].join("::")));
        module.map(|(name, _)| name.as_str()).filter(|name| *name != importer)
    };
    let list_imports = |importer, code| {
        let used = find_all(&use_pattern, code).into_iter().flat_map(expand_use_tree);
        let paths = used.chain(find_all(&path_pattern, code).into_iter().map(String::from));
        paths.filter_map(|path| resolve_path(importer, &path)).collect()
    };
    modules.iter().map(|(name, code)| (name.as_str(), list_imports(name, code))).collect()
}

fn find_layer_violations(modules: &Modules) -> Vec<String> {
    let get_root = |module: &str| module.split("::").next().unwrap().to_owned();
    let get_layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&&*get_root(module))).expect(module);
    let mut violations = Vec::new();
    for (importer, imports) in build_import_graph(modules) {
        let is_invalid =
            |import: &&&str| get_root(import) != get_root(importer) && get_layer(import) >= get_layer(importer);
        violations.extend(imports.iter().filter(is_invalid).map(|import| format!("{importer} imports {import}")));
    }
    violations
}

/// The modules that are in a cycle or between two.
fn find_cyclic_modules(modules: &Modules) -> Vec<&str> {
    let mut graph = build_import_graph(modules);
    let is_imported =
        |graph: &BTreeMap<&str, Vec<&str>>, name: &str| graph.values().any(|imports| imports.contains(&name));
    loop {
        let previous = graph.clone();
        graph.retain(|name, imports| {
            is_imported(&previous, name) && imports.iter().any(|import| previous.contains_key(import))
        });
        if graph.len() == previous.len() {
            return graph.into_keys().collect();
        }
    }
}

/// The inherent `impl` blocks that are not in the file that defines their type.
fn find_foreign_impls(modules: &Modules) -> Vec<String> {
    let impl_pattern = Regex::new(r"(?m)^impl(?:<[^>\n]*>+)? (\w+)(?:<[^>\n]*>+)? \{").unwrap();
    let mut foreign = Vec::new();
    for (module, code) in modules {
        // The last form is an entry of `text_ids!`.
        let is_defined = |name| {
            Regex::new(&format!(r"(?-u)\b(?:struct|enum) {name}\b|    {name};")).unwrap().is_match(code.as_str())
        };
        let names = find_all(&impl_pattern, code).into_iter().filter(|name| !is_defined(*name));
        foreign.extend(names.map(|name| format!("{name} in {module}")));
    }
    foreign
}

#[test]
fn modules_import_only_from_lower_layers() {
    assert_eq!(find_layer_violations(&read_crate()), [""; 0]);
}

#[test]
fn imports_have_no_cycles() {
    assert_eq!(find_cyclic_modules(&read_crate()), [""; 0]);
}

#[test]
fn inherent_impls_are_in_the_file_of_their_type() {
    assert_eq!(find_foreign_impls(&read_crate()), [""; 0]);
}

#[test]
fn only_the_binding_names_napi() {
    let mut modules = read_crate();
    modules.retain(|_, code| code.contains("napi"));
    assert_eq!(Vec::from_iter(modules.keys()), ["binding", "binding::channel"]);
}

#[test]
fn each_rule_detects_a_violation() {
    let modules = Modules::from(
        [
            ("store", "use a::{A, B as C};"),
            ("store::a", "use super::{b::{self, X}, c};\nstruct A;\nimpl A {}"),
            ("store::b", "fn f() { super::a::g(); crate::wake::g(); }\nstruct Ab;\nimpl A {}"),
            ("store::c", "use crate::{host::Host, text};"),
            ("host", ""),
            ("text", ""),
            ("wake", ""),
        ]
        .map(|(name, code)| (name.into(), code.into())),
    );
    assert_eq!(find_layer_violations(&modules), ["store::b imports wake", "store::c imports host"]);
    assert_eq!(find_cyclic_modules(&modules), ["store::a", "store::b"]);
    assert_eq!(find_foreign_impls(&modules), ["A in store::b"]);
}
