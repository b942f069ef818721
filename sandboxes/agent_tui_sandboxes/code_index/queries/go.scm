(function_declaration name: (_) @name) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @function
(method_elem name: (_) @name) @declaration
(type_spec name: (_) @name type: (struct_type)) @struct
(type_spec name: (_) @name type: (interface_type)) @interface
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(const_spec (identifier) @name) @variable
(var_spec (identifier) @name) @variable
(field_declaration (field_identifier) @name) @variable
[(comment) (interpreted_string_literal) (raw_string_literal)] @prose
(import_spec name: (package_identifier) @alias path: (_) @from)
(import_spec !name path: (_) @alias @from)
(import_spec name: (dot) @alias path: (_) @from (#set! alias "*"))
(type_alias name: (_) @assigned type: (_) @target)
(var_spec . name: (_) @assigned value: (expression_list . [(identifier) (selector_expression)] @target .))
(const_spec . name: (_) @assigned value: (expression_list . [(identifier) (selector_expression)] @target .))
