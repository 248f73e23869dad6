SELECT video_id, cell FROM watches WHERE user_id = ? AND video_id IN ?
