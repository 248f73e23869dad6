# The mapping of the table video, read by itself.
mysql:
  tables: [video]
videos:
  fields: {id: public_id, enabled: status, available_from: opens_at, available_until: closes_at}
  enabled_values: [published]
  attrs: {age_rating: age_rating}
  filterable: {age_rating: number}
