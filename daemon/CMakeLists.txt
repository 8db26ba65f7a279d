# Stands until the server's sources land.
add_custom_target(convened)
