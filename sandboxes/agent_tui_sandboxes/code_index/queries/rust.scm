(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @declaration
(struct_item name: (_) @name) @struct
(union_item name: (_) @name) @struct
(enum_item name: (_) @name) @enum
(trait_item name: (_) @name) @trait
(type_item name: (_) @name) @type
(mod_item name: (_) @name) @module
(macro_definition name: (_) @name) @macro
(impl_item type: (_) @name) @impl
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
(enum_variant name: (_) @name) @variable
(field_declaration name: (_) @name) @variable
(associated_type name: (_) @name) @declaration
[(line_comment) (block_comment) (string_content)] @prose
(use_as_clause path: (_) @target alias: (_) @alias)
(use_declaration argument: (scoped_identifier) @alias @target)
(use_list [(identifier) (scoped_identifier) (self)] @alias @target)
(use_wildcard (_) @target "*" @alias)
(extern_crate_declaration name: (_) @target alias: (_) @alias)
(type_item name: (_) @assigned type: [(type_identifier) (scoped_type_identifier) (generic_type)] @target)
(const_item name: (_) @assigned value: [(identifier) (scoped_identifier)] @target)
