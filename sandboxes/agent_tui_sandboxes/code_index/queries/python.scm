(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @class
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @type
(assignment left: [(identifier) @name (pattern_list (identifier) @name)]) @variable
[(comment) (string_content)] @prose
(import_from_statement module_name: (_) @from name: (dotted_name) @alias @target)
(import_from_statement module_name: (_) @from name: (aliased_import name: (_) @target alias: (_) @alias))
(import_from_statement module_name: (_) @from (wildcard_import) @alias)
(import_statement name: (aliased_import name: (_) @from alias: (_) @alias))
(assignment left: (identifier) @assigned right: [(identifier) (attribute)] @target)
(type_alias_statement left: (type [(identifier) @assigned (generic_type (identifier) @assigned)]) right: (_) @target)
