//! Gives a model one name space: local functions are inlined, every tensor of a nested graph gets
//! a name of its own, and all initializers move to the main graph.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use despina_tensor::{Result, ensure};

use super::{AttributeProto, FunctionProto, GraphProto, NodeProto, canonical};

/// These bound what a small file can make us build, by calls that multiply or recur.
pub(super) const MAX_NODES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

pub(super) fn flatten(mut graph: GraphProto, functions: &[FunctionProto]) -> Result<GraphProto> {
    let scope = Scope::default();
    let mut flattener = Flattener {
        functions: functions
            .iter()
            .map(|f| ([&f.domain, &f.name, &f.overload].map(String::clone), f))
            .collect(),
        taken: HashSet::new(),
        hoisted: GraphProto::default(),
        nodes: 0,
    };
    flattener.graph(&mut graph, &scope)?;
    let GraphProto { initializer, sparse_initializer, .. } = flattener.hoisted;
    Ok(GraphProto { initializer, sparse_initializer, ..graph })
}

/// The new name of each tensor that a graph or a function can see.
#[derive(Default)]
struct Scope<'a> {
    names: HashMap<String, String>,
    outer: Option<&'a Scope<'a>>,
    call: Option<&'a Call<'a>>,
    depth: usize,
}

struct Call<'a> {
    function: &'a FunctionProto,
    node: &'a NodeProto,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Option<&String> {
        self.names.get(name).or_else(|| self.outer?.find(name))
    }

    /// What comes out of a function is named after the node that calls it.
    fn qualified(&self, name: &str) -> String {
        self.call.map_or(name.into(), |call| format!("{}/{name}", call.node.title()))
    }

    /// `None` if it refers to an attribute that the call leaves out.
    fn resolve(&self, attribute: AttributeProto) -> Option<AttributeProto> {
        let (Some(call), false) = (self.call, attribute.ref_attr_name.is_empty()) else {
            return Some(attribute);
        };
        let mut given = call.node.attribute.iter().chain(&call.function.attribute_proto);
        let value = given.find(|given| given.name == attribute.ref_attr_name)?;
        Some(AttributeProto { name: attribute.name, ..value.clone() })
    }
}

struct Flattener<'a> {
    /// By domain, name and overload.
    functions: HashMap<[String; 3], &'a FunctionProto>,
    taken: HashSet<String>,
    /// For its initializers alone.
    hoisted: GraphProto,
    nodes: usize,
}

impl Flattener<'_> {
    fn unique(&mut self, mut name: String) -> String {
        while self.taken.contains(&name) {
            name = format!("{name}#{}", self.taken.len());
        }
        self.taken.insert(name.clone());
        name
    }

    fn define(&mut self, scope: &mut Scope, name: &str) {
        if !name.is_empty() && !scope.names.contains_key(name) {
            let unique = self.unique(scope.qualified(name));
            scope.names.insert(name.into(), unique);
        }
    }

    /// A name that nothing defines stays so, and is an error only if an output needs it.
    fn rename(&mut self, scope: &Scope, name: &mut String) {
        if !name.is_empty() {
            *name = scope.find(name).cloned().unwrap_or_else(|| self.unique(take(name)));
        }
    }

    fn graph(&mut self, graph: &mut GraphProto, outer: &Scope) -> Result<()> {
        let mut scope = Scope {
            outer: Some(outer),
            call: outer.call,
            depth: outer.depth + 1,
            ..Scope::default()
        };
        let sparse =
            graph.sparse_initializer.iter_mut().filter_map(|tensor| tensor.values.as_mut());
        let mut weights = Vec::from_iter(graph.initializer.iter_mut().chain(sparse));
        // Older models list their weights among the inputs.
        let stored = HashSet::<_>::from_iter(weights.iter().map(|tensor| &tensor.name));
        graph.input.retain(|input| !stored.contains(&input.name));

        let inputs = graph.input.iter().map(|input| &input.name);
        let computed = graph.node.iter().flat_map(|node| &node.output);
        for name in inputs.chain(weights.iter().map(|tensor| &tensor.name)).chain(computed) {
            self.define(&mut scope, name);
        }
        let declared = graph.input.iter_mut().chain(&mut graph.output).map(|info| &mut info.name);
        for name in declared.chain(weights.iter_mut().map(|tensor| &mut tensor.name)) {
            self.rename(&scope, name);
        }
        self.hoisted.initializer.append(&mut graph.initializer);
        self.hoisted.sparse_initializer.append(&mut graph.sparse_initializer);
        take(&mut graph.node).into_iter().try_for_each(|n| self.node(n, &scope, &mut graph.node))
    }

    fn node(&mut self, mut node: NodeProto, scope: &Scope, out: &mut Vec<NodeProto>) -> Result<()> {
        self.nodes += 1;
        ensure!(
            self.nodes <= MAX_NODES && scope.depth <= MAX_DEPTH,
            InvalidModel,
            "with its functions inlined, the model has more than {MAX_NODES} nodes or {MAX_DEPTH} levels"
        );
        node.input.iter_mut().chain(&mut node.output).for_each(|name| self.rename(scope, name));
        node.attribute = node.attribute.into_iter().filter_map(|a| scope.resolve(a)).collect();
        if let Some(call) = scope.call {
            let mut opsets = call.function.opset_import.iter();
            let opset = opsets.find(|set| canonical(&set.domain) == canonical(&node.domain));
            node.opset = opset.map(|set| set.version);
            if !node.name.is_empty() {
                node.name = scope.qualified(&node.name);
            }
        }
        let key = [&node.domain, &node.op_type, &node.overload].map(String::clone);
        if let Some(&function) = self.functions.get(&key) {
            return self.inline(&Call { function, node: &node }, scope.depth, out);
        }
        for graph in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
            self.graph(graph, scope)?;
        }
        out.push(node);
        Ok(())
    }

    fn inline(&mut self, call: &Call, depth: usize, out: &mut Vec<NodeProto>) -> Result<()> {
        let Call { function, node } = call;
        ensure!(
            node.input.len() <= function.input.len() && node.output.len() <= function.output.len(),
            InvalidModel,
            "{} has more inputs or outputs than the function that it calls",
            node.origin(0)
        );
        let mut scope = Scope { call: Some(call), depth: depth + 1, ..Scope::default() };
        let given = node.input.iter().cloned().chain(std::iter::repeat(String::new()));
        scope.names.extend(function.input.iter().cloned().zip(given));
        for (formal, actual) in function.output.iter().zip(&node.output) {
            match scope.names.get(formal) {
                _ if actual.is_empty() => {}
                Some(same) => out.push(NodeProto::identity(same, actual)),
                None => drop(scope.names.insert(formal.clone(), actual.clone())),
            }
        }
        for name in function.node.iter().flat_map(|node| &node.output) {
            self.define(&mut scope, name);
        }
        function.node.iter().try_for_each(|node| self.node(node.clone(), &scope, out))
    }
}
