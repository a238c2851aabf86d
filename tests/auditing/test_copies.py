from clipdebias.auditing.copies import duplicate_clusters


def test_resized_and_compressed_copies_are_found_and_other_photos_are_not(clip, crops, tmp_path):
    crops[0].resize((crops[0].width * 2 // 3, crops[0].height * 2 // 3)).save(tmp_path / "a.png")
    crops[1].save(tmp_path / "b.jpg", quality=85)
    images = [*crops, tmp_path / "a.png", tmp_path / "b.jpg", crops[2]]
    clusters = duplicate_clusters(clip.images(images), clip.pixel_statistics(images).thumbnails)
    assert clusters[-3:].tolist() == clusters[:3].tolist()
    assert len(set(clusters)) >= 10
