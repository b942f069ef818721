(function_definition declarator: (_) @declarator) @function
(struct_specifier name: (_) @name body: (_)) @struct
(union_specifier name: (_) @name body: (_)) @struct
(enum_specifier name: (_) @name body: (_)) @enum
(type_definition declarator: (_) @declarator) @type
(preproc_def name: (_) @name value: (_)) @macro
(preproc_function_def name: (_) @name) @macro
(enumerator name: (_) @name) @variable
(declaration declarator: (_) @declarator) @variable
(field_declaration declarator: (_) @declarator) @variable
[(comment) (string_content) (system_lib_string)] @prose
(type_definition type: [(type_identifier) @target (_ name: (type_identifier) @target)] declarator: (type_identifier) @assigned)
(preproc_def name: (_) @assigned value: (_) @target)
