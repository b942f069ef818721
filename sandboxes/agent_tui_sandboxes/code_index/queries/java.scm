(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(annotation_type_declaration name: (_) @name) @interface
(enum_declaration name: (_) @name) @enum
(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(enum_constant name: (_) @name) @variable
(field_declaration declarator: (variable_declarator name: (_) @name)) @variable
(constant_declaration declarator: (variable_declarator name: (_) @name)) @variable
(annotation_type_element_declaration name: (_) @name) @declaration
(record_declaration parameters: (_ (formal_parameter name: (_) @name) @variable))
[(line_comment) (block_comment) (string_literal)] @prose
(field_declaration declarator: (variable_declarator name: (_) @assigned value: [(identifier) (field_access)] @target))
