(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(struct_declaration name: (_) @name) @struct
(interface_declaration name: (_) @name) @interface
(enum_declaration name: (_) @name) @enum
(delegate_declaration name: (_) @name) @type
(namespace_declaration name: (_) @name) @module
(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(local_function_statement name: (_) @name) @function
(property_declaration name: (_) @name) @variable
(enum_member_declaration name: (_) @name) @variable
(field_declaration (variable_declaration (variable_declarator name: (_) @name))) @variable
(event_field_declaration (variable_declaration (variable_declarator name: (_) @name))) @variable
(file_scoped_namespace_declaration name: (_) @name) @module
(record_declaration (parameter_list (parameter name: (_) @name) @variable))
[(comment) (string_literal) (verbatim_string_literal) (raw_string_literal) (string_content)] @prose
(using_directive name: (_) @alias (_) @target)
(field_declaration (variable_declaration (variable_declarator name: (_) @assigned [(identifier) (member_access_expression)] @target)))
