(field_definition property: [(property_identifier) (private_property_identifier)] @name) @variable
