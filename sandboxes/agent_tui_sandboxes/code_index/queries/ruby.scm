(method name: (_) @name) @function
(singleton_method name: (_) @name) @function
(alias name: (identifier) @name) @function
(class name: (_) @name) @class
(module name: (_) @name) @module
(assignment left: (constant) @name) @variable
(call
  method: (identifier) @_macro
  arguments: (argument_list (simple_symbol) @name)
  (#match? @_macro "^attr_(reader|writer|accessor)$")) @variable
[(comment) (string_content) (heredoc_content)] @prose
