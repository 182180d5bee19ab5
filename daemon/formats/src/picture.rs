//! PNG, BMP and JPEG files, and folders of them. A picture is eight bits of grey, or of RGB.

use crate::atomic::write_atomically;
use crate::buffer::Buffer;
use crate::error::{Error, Fault, Result};
use crate::reading::{Loaded, Reading};
use image::codecs::{bmp::BmpEncoder, jpeg::JpegEncoder, png::PngEncoder};
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat};
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::image::ImageShape;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

const JPEG_QUALITY: u8 = 95;

/// The format of a file that starts with `head`.
pub(crate) fn format_of_content(head: &[u8]) -> Option<ImageFormat> {
    match head {
        [0x89, b'P', b'N', b'G', ..] => Some(ImageFormat::Png),
        [0xff, 0xd8, 0xff, ..] => Some(ImageFormat::Jpeg),
        // A table may start with these two letters too, but not with the size of a header.
        [b'B', b'M', ..] if head.get(15..18) == Some(&[0; 3]) => Some(ImageFormat::Bmp),
        _ => None,
    }
}

/// The format that the extension names.
pub(crate) fn format_of_path(path: &Path) -> Option<ImageFormat> {
    let is_ours =
        |format: &_| matches!(format, ImageFormat::Png | ImageFormat::Bmp | ImageFormat::Jpeg);
    ImageFormat::from_path(path).ok().filter(is_ours)
}

pub(crate) fn read(bytes: &[u8], format: ImageFormat, reading: &mut Reading) -> Result<Array> {
    let mut reader = image::ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(reading.limits.size as u64);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(Fault::damaged)?;
    let (width, height) = decoder.dimensions();
    let colour = decoder.color_type();
    let shape = ImageShape {
        frames: None,
        height: height as usize,
        width: width as usize,
        channels: if colour.has_color() { 3 } else { 1 },
    };
    let stored = [shape.height, shape.width, colour.bytes_per_pixel().into()];
    let expanded = reading.limits.check_array(Dtype::U8, &stored)?;
    reading.limits.check_declared(bytes.len(), expanded)?;
    if format == ImageFormat::Jpeg {
        return read_jpeg(bytes, shape);
    }

    let picture = DynamicImage::from_decoder(decoder).map_err(Fault::damaged)?;
    if colour.has_alpha() {
        reading.notes.push("ignored the alpha channel".into());
    }
    if colour.bytes_per_pixel() > colour.channel_count() {
        reading.notes.push("rounded 16-bit values to 8 bits".into());
    }
    let pixels = match shape.channels {
        1 => picture.into_luma8().into_raw(),
        _ => picture.into_rgb8().into_raw(),
    };
    Ok(Array::new(&shape.dimensions(), pixels))
}

/// `image` has this decoder paint over damage. Called directly, it can be made to refuse.
fn read_jpeg(bytes: &[u8], shape: ImageShape) -> Result<Array> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(shape.width)
        .set_max_height(shape.height)
        .jpeg_set_out_colorspace(if shape.channels == 1 {
            ColorSpace::Luma
        } else {
            ColorSpace::RGB
        });
    let mut pixels = Buffer::new(shape.frame_bytes())?;
    zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options)
        .decode_into(pixels.values_mut())
        .map_err(Fault::damaged)?;
    Ok(pixels.into_array(Dtype::U8, &shape.dimensions()))
}

/// Reads the pictures in a folder as frames.
pub(crate) fn read_folder(
    folder: &str,
    reading: Reading,
    read_file: impl Fn(&str) -> Result<Loaded, Error> + Sync,
) -> Result<Loaded, Error> {
    let here = |fault: Fault| fault.in_file(folder);
    let paths = frames_in(Path::new(folder)).map_err(|error| here(error.into()))?;
    let read = |path: &PathBuf| {
        let loaded = read_file(&path.to_string_lossy())?;
        match ImageShape::of(&loaded.array) {
            Ok(shape) if shape.frames.is_none() => Ok((shape, loaded)),
            _ => Err(Fault::invalid("this is not a picture").in_file(path.display())),
        }
    };
    let empty = || here(Fault::invalid("this is a folder, with no PNG, BMP or JPEG file in it"));
    let (first, _) = read(paths.first().ok_or_else(empty)?)?;
    let dimensions = ImageShape { frames: Some(paths.len()), ..first }.dimensions();
    let length = reading.limits.check_array(Dtype::U8, &dimensions).map_err(here)?;
    let mut pixels = Buffer::new(length).map_err(|error| here(error.into()))?;
    let frames = pixels.values_mut::<u8>().par_chunks_mut(first.frame_bytes()).zip(&paths);
    let notes: Vec<_> = frames
        .map(|(frame, path)| {
            let (shape, loaded) = read(path)?;
            if shape != first {
                let why = format!("this frame is {shape}, but the first is {first}");
                return Err(Fault::invalid(why).in_file(path.display()));
            }
            frame.copy_from_slice(loaded.array.bytes());
            Ok(loaded.notes)
        })
        .collect();
    let notes = notes.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    Ok(Loaded { notes, ..reading.finish(folder, pixels.into_array(Dtype::U8, &dimensions)) })
}

fn frames_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_hidden = path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".");
        if !is_hidden && format_of_path(&path).is_some() && !path.is_dir() {
            paths.push(path);
        }
    }
    alphanumeric_sort::sort_path_slice(&mut paths);
    Ok(paths)
}

/// Writes a picture. The frames of a sequence for `x.png` go to `x-0000.png`, `x-0001.png`, ...
pub(crate) fn write(path: &Path, array: &Array, format: ImageFormat) -> Result<(), Error> {
    let shape = ImageShape::of(array)
        .map_err(|why| Fault::unsupported(format!("{why}; use .npy")).in_file(path.display()))?;
    let write_one = |path: &Path, pixels: &[u8]| {
        write_atomically(path, |out| {
            out.write_all(&encode(pixels, shape, format).map_err(io::Error::other)?)
        })
    };
    let Some(count) = shape.frames else { return write_one(path, array.bytes()) };
    let digits = (count - 1).to_string().len().max(4);
    let frames = array.bytes().par_chunks(shape.frame_bytes()).enumerate();
    frames.try_for_each(|(index, pixels)| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{index:0digits$}."));
        name.push(path.extension().unwrap_or_default());
        write_one(&path.with_file_name(name), pixels)
    })
}

/// Writes a picture or its frames as PNG files in a folder, which is made if need be.
pub(crate) fn write_folder(folder: &Path, array: &Array) -> Result<(), Error> {
    if ImageShape::of(array).is_ok() {
        std::fs::create_dir_all(folder)
            .map_err(|error| Fault::from(error).in_file(folder.display()))?;
    }
    write(&folder.join("frame.png"), array, ImageFormat::Png)
}

fn encode(
    pixels: &[u8],
    shape: ImageShape,
    format: ImageFormat,
) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let width = shape.width.try_into()?;
    let height = shape.height.try_into()?;
    let colour = if shape.channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let mut file = Vec::new();
    match format {
        ImageFormat::Bmp => BmpEncoder::new(&mut file).write_image(pixels, width, height, colour),
        ImageFormat::Jpeg => JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)
            .write_image(pixels, width, height, colour),
        _ => PngEncoder::new(&mut file).write_image(pixels, width, height, colour),
    }?;
    Ok(file)
}
