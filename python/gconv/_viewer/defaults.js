// Model Explorer's settings, unless the user has chosen others: a group for every module,
// shapes on the edges, and no tour.
for (const [key, value] of Object.entries({
  model_explorer_settings: {keep_layers_with_a_single_child: true, show_welcome_card: false},
  model_explorer_show_on_edge_item_v3: {type: 'Tensor shape'},
})) {
  if (localStorage.getItem(key) === null) {
    localStorage.setItem(key, JSON.stringify(value));
  }
}
