# The mapping of query.sql's columns, whether it is given as mysql.query or as a view.
videos:
  fields: {available_from: available_from, available_until: available_until}
  attrs: {regions: regions, age_rating: age_rating, author_name: author_name, show_title: show_title}
  filterable: {regions: keyword, age_rating: number}
