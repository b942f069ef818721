(function_definition name: (_) @name) @function
(method_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(trait_declaration name: (_) @name) @trait
(enum_declaration name: (_) @name) @enum
(enum_case name: (_) @name) @variable
(const_element . (name) @name) @variable
(property_element name: (variable_name (name) @name)) @variable
(property_promotion_parameter name: (variable_name (name) @name)) @declaration
[(comment) (string_content) (nowdoc_body) (text)] @prose
(namespace_use_clause . (_) @target alias: (_) @alias)
(use_as_clause . (_) @target (name) @alias .)
(const_element . (name) @assigned [(name) (class_constant_access_expression)] @target)
(function_call_expression
  function: (name) @_macro
  arguments: (arguments . (argument [(class_constant_access_expression . (_) @target) (string) @target (encapsed_string) @target]) . (argument [(class_constant_access_expression . (_) @alias) (string) @alias (encapsed_string) @alias]))
  (#eq? @_macro "class_alias"))
