//! The types of a function's locals. They stay run-length encoded, because a few bytes can declare thousands.

use wasmparser::{ValType, WasmModuleResources};

use super::create_reader;
use super::error::{BodyError, Violation};
use crate::module::{FEATURES, Function};

/// The validator's limit on the number of locals in one function.
const MAX_LOCALS: u32 = 50_000;

/// Consecutive locals of one type.
struct LocalGroup {
    end_index: u32,
    value_type: ValType,
}

#[derive(Default)]
pub struct LocalTypes {
    pub parameter_count: u32,
    groups: Vec<LocalGroup>,
}

impl LocalTypes {
    /// Reads the parameters of `function` and the declarations at the start of `body`.
    pub(crate) fn read_declarations(&mut self, function: &Function, body: &[u8]) -> Result<(), BodyError> {
        let create_error = |message| Violation::MalformedBody(message).at(0);
        let Function { resources, type_index, .. } = function;
        let signature = resources.sub_type_at(*type_index);
        let signature = signature.ok_or_else(|| create_error(format!("type {type_index} is undefined")))?;
        let parameters = (1..).zip(signature.unwrap_func().params());
        self.groups.clear();
        self.groups.extend(parameters.map(|(end_index, &value_type)| LocalGroup { end_index, value_type }));
        self.parameter_count = self.len();

        let mut reader = create_reader(body);
        for _ in 0..reader.read_var_u32()? {
            let end_index = self.len().saturating_add(reader.read_var_u32()?);
            let mut value_type = reader.read()?;
            // This canonicalizes reference types, so that they compare equal to the types of parameters.
            resources.check_value_type(&mut value_type, &FEATURES, 0)?;
            self.groups.push(LocalGroup { end_index, value_type });
        }
        if self.len() > MAX_LOCALS {
            return Err(create_error(format!("{} locals exceed the limit of {MAX_LOCALS}", self.len())));
        }
        Ok(())
    }

    pub fn len(&self) -> u32 {
        self.groups.last().map_or(0, |group| group.end_index)
    }

    /// Whether both locals exist and have exactly the same type.
    pub(crate) fn have_same_type(&self, first: u32, second: u32) -> bool {
        self.get_type(first).is_some_and(|value_type| Some(value_type) == self.get_type(second))
    }

    pub(crate) fn get_type(&self, local: u32) -> Option<ValType> {
        self.groups.get(self.groups.partition_point(|group| group.end_index <= local)).map(|group| group.value_type)
    }
}
