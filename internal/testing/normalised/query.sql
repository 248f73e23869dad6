SELECT v.public_id AS id, v.author_id, v.title, v.published_at, v.duration_ms, v.show_id, v.season, v.episode,
       v.status = 'published' AND NOT a.banned AS enabled,
       v.opens_at AS available_from, v.closes_at AS available_until,
       (SELECT JSON_ARRAYAGG(t.name) FROM video_tag vt JOIN tag t ON t.id = vt.tag_id WHERE vt.video_id = v.id) AS tags,
       (SELECT JSON_ARRAYAGG(r.region) FROM video_region r WHERE r.video_id = v.id) AS regions,
       v.age_rating, a.name AS author_name, s.title AS show_title
FROM video v
JOIN author a ON a.id = v.author_id
LEFT JOIN `show` s ON s.id = v.show_id
WHERE v.deleted_at IS NULL
